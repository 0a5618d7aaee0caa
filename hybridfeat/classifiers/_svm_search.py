"""``SVMClassifierCV``: the search over sigma and C."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import check_cv

from ..folds import Split, takes_groups
from ._machine import Problem, train
from ._probability import fit_slope, hinge_loss
from ._svm import DEFAULT_SLOPE, POSITIVE, BaseSVM
from ._trials import Trial, try_candidates

SIGMAS = tuple(step / 10 for step in range(2, 20))


class SVMClassifierCV(BaseSVM):
    """An SVM whose sigma and C are chosen by cross-validated accuracy.

    All candidates and folds share one distance matrix, and the winner's held-out margins
    calibrate the probabilities. Of candidates that tie, the one with the least held-out hinge
    loss wins. Above 10,000 rows the search runs on a sample of that size, and the winner is
    fitted on all rows.

    Parameters
    ----------
    sigmas : sequence of float, optional
        By default 0.2 to 1.9 in steps of 0.1. A linear kernel has no use for them.
    Cs : sequence of float, optional
        By default 10 alone.
    cv : int, splitter or list of splits
        A count gives stratified folds that keep groups whole or, where ``fit`` gets no groups,
        any clumps of similar rows. There are fewer folds where a class has too few groups.
    kernel : {"rbf", "linear"}
    class_weight : dict, "balanced" or None
    n_jobs : int, optional
        Threads for the search. By default, as many as BLAS may use.

    Attributes
    ----------
    sigma_, C_ : float
        The chosen values. ``best_params_``, ``best_score_`` and ``best_index_`` describe them too.
    cv_results_ : dict
        With the keys of ``GridSearchCV``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "sigmas": ["array-like", None],
        "Cs": ["array-like", None],
        "cv": ["cv_object"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        sigmas: Sequence[float] | None = None,
        *,
        Cs: Sequence[float] | None = None,
        cv: Any = 5,
        kernel: str = "rbf",
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.sigmas = sigmas
        self.Cs = Cs
        self.cv = cv
        self.kernel = kernel
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Search, then fit the winner on all rows. ``groups`` keeps a patient within one fold."""
        problem, places = self._problem(X, y, groups, sample_weight)
        sigmas = _grid("sigmas", self.sigmas, SIGMAS) if self.kernel == "rbf" else [1.0]
        Cs = _grid("Cs", self.Cs, [10.0])
        rows = problem.sample()
        sample = problem[rows]
        splits = self._splits(X, y, groups, sample, places[rows])
        if not splits:
            warnings.warn(
                "Too few rows or groups per class to search: using the middle of the grid.",
                stacklevel=2,
            )
            sigmas, Cs = [sigmas[len(sigmas) // 2]], [Cs[len(Cs) // 2]]
        params = [{"C": C, "sigma": sigma} for C in Cs for sigma in sigmas]
        self.slope_, self.best_index_, self.best_score_ = DEFAULT_SLOPE, 0, np.nan
        self.cv_results_: dict[str, Any] = {"params": params}
        if splits:
            self._search(
                sample,
                splits,
                params,
                None if sample_weight is None else np.asarray(sample_weight)[places[rows]],
            )
        self.best_params_ = params[self.best_index_]
        self.sigma_, self.C_ = self.best_params_["sigma"], self.best_params_["C"]
        self.machine_ = train(problem, self.kernel, self.sigma_, self.C_)
        return self

    def _splits(
        self, X: Any, y: Any, groups: Any, sample: Problem, places: np.ndarray
    ) -> list[Split]:
        """Give the folds, as rows of the sample. ``places`` are its rows' places in ``X``."""
        if self.cv is None or isinstance(self.cv, Integral):
            if (count := 5 if self.cv is None else int(self.cv)) < 2:
                raise ValueError(f"cv={self.cv} must be at least 2.")
            splits = sample.folds(count)
        else:
            cv = check_cv(self.cv)
            splits = [
                (np.flatnonzero(np.isin(places, fit)), np.flatnonzero(np.isin(places, held)))
                for fit, held in cv.split(X, y, groups if takes_groups(cv, "split") else None)
            ]
        return [(fit, held) for fit, held in splits if len(held) and len(set(sample.y[fit])) > 1]

    def _search(
        self,
        sample: Problem,
        splits: list[Split],
        params: list[dict[str, float]],
        sample_weight: np.ndarray | None,
    ) -> None:
        folds = try_candidates(self.kernel, sample, splits, params, self.n_jobs)
        scores = np.array(
            [
                [
                    np.average(
                        trial.predicted == sample.y[held],
                        weights=None if sample_weight is None else sample_weight[held],
                    )
                    for trial in fold
                ]
                for fold, (_, held) in zip(folds, splits, strict=True)
            ]
        )
        self.cv_results_ = _results(params, scores, folds)
        complete = [
            (fold, held)
            for fold, (fit, held) in zip(folds, splits, strict=True)
            if len(set(sample.y[fit])) == len(self.classes_)
        ]
        tied = np.flatnonzero(self.cv_results_["rank_test_score"] == 1).tolist()
        self.best_index_ = int(tied[0])
        if complete:
            rows = np.concatenate([held for _, held in complete])
            margins = {i: np.vstack([fold[i].margins for fold, _ in complete]) for i in tied}
            self.best_index_ = int(min(tied, key=lambda i: hinge_loss(margins[i], sample.y[rows])))
            self.slope_ = fit_slope(margins[self.best_index_], sample.y[rows], sample.weights[rows])
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])

    def _slope(self) -> float:
        return self.slope_


def _results(
    params: list[dict[str, float]], scores: np.ndarray, folds: list[list[Trial]]
) -> dict[str, Any]:
    results: dict[str, Any] = {"params": params}
    for name in ("C", "sigma"):
        results[f"param_{name}"] = np.ma.array([candidate[name] for candidate in params])
    results |= {f"split{i}_test_score": row for i, row in enumerate(scores)}
    times = {
        name: [[getattr(t, name) for t in fold] for fold in folds]
        for name in ("fit_time", "score_time")
    }
    for name, values in {**times, "test_score": scores.tolist()}.items():
        results[f"mean_{name}"], results[f"std_{name}"] = np.mean(values, 0), np.std(values, 0)
    results["rank_test_score"] = rankdata(-results["mean_test_score"], "min").astype(np.int32)
    return results


def _grid(name: str, values: Sequence[float] | None, default: Sequence[float]) -> list[float]:
    grid = list(default if values is None else values)
    if not grid or not all(map(POSITIVE.is_satisfied_by, grid)):
        raise ValueError(f"{name}={values!r} must hold one or more positive numbers.")
    return [float(value) for value in grid]
