"""Fit an SVM for each candidate and each fold, from one matrix of distances."""

import math
import time
from itertools import chain
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.svm import SVC
from sklearn.utils import gen_batches

from ..engine import blas_threads, limit_blas
from ..folds import Split
from ._machine import Problem, pairwise, solve, to_kernel
from ._probability import vote

Candidate = dict[str, float]  # This holds "sigma" and "C".


class Trial(NamedTuple):
    """What one candidate gave for the held-out rows of one fold."""

    margins: np.ndarray
    predicted: np.ndarray
    fit_time: float
    score_time: float


def try_candidates(
    kernel: str,
    problem: Problem,
    splits: list[Split],
    candidates: list[Candidate],
    n_jobs: int | None,
) -> list[list[Trial]]:
    """Give, for each fold, the trial of each candidate."""
    base = pairwise(kernel, problem.X, problem.X)
    # Each thread holds two more matrices of about this size.
    threads = min(effective_n_jobs(n_jobs or blas_threads()), max(1, 2**30 // base.nbytes))
    # A candidate's folds share its kernel, so they are parted only to keep the threads busy.
    together = math.ceil(len(splits) / math.ceil(threads / len(candidates)))
    with limit_blas(1):
        parts = Parallel(threads, backend="threading")(
            delayed(_try_folds)(kernel, base, problem, splits[some], candidate)
            for candidate in candidates
            for some in gen_batches(len(splits), together)
        )
    trials = list(chain.from_iterable(parts))
    return [trials[fold :: len(splits)] for fold in range(len(splits))]


def _try_folds(
    kernel: str, base: np.ndarray, problem: Problem, splits: list[Split], candidate: Candidate
) -> list[Trial]:
    whole, trials = to_kernel(kernel, base, candidate["sigma"]), []
    scratch = np.empty(max(len(fit) for fit, _ in splits) ** 2)
    for fit, held in splits:
        start = time.perf_counter()
        classes, codes = np.unique(problem.y[fit], return_inverse=True)
        svc = SVC(kernel="precomputed", C=candidate["C"])
        solution = solve(svc, _among(whole, fit, scratch), codes, problem.weights[fit])
        fitted = time.perf_counter()
        margins = solution.margins(whole[held].take(fit, 1))
        predicted = classes[vote(margins)]
        trials.append(Trial(margins, predicted, fitted - start, time.perf_counter() - fitted))
    return trials


def _among(matrix: np.ndarray, rows: np.ndarray, scratch: np.ndarray) -> np.ndarray:
    """Give ``matrix[np.ix_(rows, rows)]`` in a flat buffer, in a third of the time."""
    result = scratch[: len(rows) ** 2].reshape(len(rows), len(rows))
    for few in gen_batches(len(rows), 64):
        # In its default mode, ``take`` would write to a buffer of its own first.
        matrix[rows[few]].take(rows, 1, out=result[few], mode="clip")
    return result
