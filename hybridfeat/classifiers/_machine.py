"""A one-versus-one SVM whose kernel comes from BLAS. libsvm only solves."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import sklearn
from sklearn.svm import SVC

from ..engine import usable_memory
from ..folds import Split, folds_without_groups, stratified_folds, stratified_sample
from ._probability import least_lead

# Up to this many rows, the whole kernel matrix (800 MB at the limit) is computed at once.
MAX_KERNEL_ROWS = 10_000
# The rows near the margin may be more, until their matrix takes a quarter of the memory.
_MOST_ROWS = max(MAX_KERNEL_ROWS, math.isqrt(usable_memory() // 4 // 8))
_NEAR, _TOLERANCE = 1.1, 1e-3  # the second is libsvm's
_BLOCK_ENTRIES = 2**23


def pairwise(kernel: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Give what the kernel is a function of, whatever sigma is: a.b, or -|a - b|^2 / 2."""
    if kernel == "linear":
        return a @ b.T
    centre = b.mean(0)  # far from the origin, the expansion below would cancel badly
    a, b = (a - centre,) * 2 if a is b else (a - centre, b - centre)
    products = a @ b.T
    products -= np.einsum("ij,ij->i", a, a)[:, None] / 2
    products -= np.einsum("ij,ij->i", b, b) / 2
    return products


def to_kernel(
    kernel: str, base: np.ndarray, sigma: float, out: np.ndarray | None = None
) -> np.ndarray:
    """Turn the result of ``pairwise`` into kernel values."""
    if kernel == "linear":
        return base
    scaled = np.multiply(base, sigma**-2.0, out=out)
    return np.exp(scaled, out=scaled)


@dataclass(frozen=True)
class Solution:
    """The margins are ``kernel[:, support] @ coefficients + intercepts``, one per pair of classes.

    A pair's margin is positive for its first class.
    """

    support: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray

    def margins(self, kernel_rows: np.ndarray) -> np.ndarray:
        return kernel_rows[:, self.support] @ self.coefficients + self.intercepts


def solve(svc: SVC, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Solution:
    """Fit on labels 0, 1, ..., all present, and give the solution one column per pair."""
    svc.random_state = 0  # It uses no chance, but would draw from NumPy's global generator.
    with sklearn.config_context(assume_finite=True):
        svc.fit(X, y, sample_weight=weights)
    owner = y[svc.support_]
    columns = [
        svc.dual_coef_[j - 1] * (owner == i) + svc.dual_coef_[i] * (owner == j)
        for i, j in itertools.combinations(svc.classes_, 2)
    ]
    sign = -1 if len(columns) == 1 else 1  # SVC turns the sign round for two classes
    return Solution(svc.support_, sign * np.column_stack(columns), sign * svc.intercept_)


@dataclass(frozen=True)
class Problem:
    """Training rows, with the penalty of each as a multiple of C."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None

    def __getitem__(self, rows: np.ndarray) -> Problem:
        groups = None if self.groups is None else self.groups[rows]
        return Problem(self.X[rows], self.y[rows], self.weights[rows], groups)

    def sample(self) -> np.ndarray:
        """Choose rows that one kernel matrix can hold."""
        return stratified_sample(self.y, MAX_KERNEL_ROWS)

    def folds(self, count: int) -> list[Split]:
        """Give inner folds that keep groups whole, or else clusters of similar rows."""
        if self.groups is None:
            return folds_without_groups(self.X, self.y, count)
        return stratified_folds(self.y, self.groups, count)


@dataclass(frozen=True)
class Machine:
    """A fitted SVM."""

    kernel: str
    sigma: float
    vectors: np.ndarray
    solution: Solution

    def margins(self, X: np.ndarray) -> np.ndarray:
        step = max(1, _BLOCK_ENTRIES // len(self.vectors))
        blocks = (
            pairwise(self.kernel, X[i : i + step], self.vectors) for i in range(0, len(X), step)
        )
        sums = [
            to_kernel(self.kernel, b, self.sigma, b) @ self.solution.coefficients for b in blocks
        ]
        return np.vstack(sums) + self.solution.intercepts


def gram(kernel: str, X: np.ndarray, sigma: float) -> np.ndarray:
    base = pairwise(kernel, X, X)
    return to_kernel(kernel, base, sigma, base)


def _fit(problem: Problem, kernel: str, sigma: float, C: float) -> Machine:
    """Where the matrix would not fit, libsvm computes kernel rows itself, in a 1 GB cache."""
    if len(problem.y) <= _MOST_ROWS:
        svc, table = SVC(kernel="precomputed", C=C), gram(kernel, problem.X, sigma)
    else:
        svc, table = SVC(kernel=kernel, C=C, gamma=0.5 / sigma**2, cache_size=1000), problem.X
    solution = solve(svc, table, problem.y, problem.weights)
    return Machine(kernel, sigma, problem.X[solution.support], solution)


def train(problem: Problem, kernel: str, sigma: float, C: float) -> Machine:
    """Fit on all rows: a sample first, to which those inside its margin are added until none is.

    Rows beyond the margin have no part in the solution, so leaving them out changes nothing.
    """
    chosen = np.isin(np.arange(len(problem.y)), problem.sample())
    for attempt in itertools.count():
        rows = np.flatnonzero(chosen)
        machine = _fit(problem[rows], kernel, sigma, C)
        if chosen.all():
            break
        lead = least_lead(machine.margins(problem.X), problem.y)
        if (chosen | (lead >= 1 - _TOLERANCE)).all():
            break
        chosen = (lead < _NEAR) | (chosen if attempt else False)  # then it only grows, and so ends
        chosen[rows[machine.solution.support]] = True
        if chosen.sum() > _MOST_ROWS:
            chosen[:] = True
    return machine
