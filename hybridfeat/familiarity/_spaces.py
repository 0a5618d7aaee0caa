"""The space in which descriptions are compared, and the distance from their bulk."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from ..engine import column_scale

_WIDEST = 768  # This bounds the time of a fit and the size of a model file.
_FARTHEST = 10.0  # No one column counts for more than this many standard deviations.
_ODDEST = 0.1  # This share of the rows, such as empty slices, would stretch the covariance.
_SHRINKAGE = 0.01  # This share of the mean variance is added in every direction.


@dataclass(frozen=True)
class Sketch:
    """Standardises columns and, where they are many, adds them up into fewer, with random signs."""

    mean: np.ndarray
    gain: np.ndarray
    width: int

    @classmethod
    def fit(cls, described: np.ndarray) -> Self:
        mean, spread, varies = column_scale(described)
        signs = np.random.default_rng(0).choice([-1, 1], len(mean))
        width = min(len(mean), _WIDEST, 4 * len(described))
        return cls(mean, signs * varies / np.where(varies, spread, 1), width)

    def __call__(self, described: np.ndarray) -> np.ndarray:
        standard = ((described - self.mean) * self.gain).clip(-_FARTHEST, _FARTHEST)
        padded = np.pad(standard, [(0, 0), (0, -len(self.mean) % self.width)])
        return padded.reshape(len(padded), -1, self.width).sum(1)


@dataclass(frozen=True)
class Gaussian:
    """The mean and the Cholesky factor of the covariance of the typical rows."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, typical: np.ndarray) -> Self:
        centred = typical - (mean := typical.mean(0))
        covariance = centred.T @ centred / len(centred)
        added = _SHRINKAGE * covariance.diagonal().mean() or 1.0
        return cls(mean, cholesky(covariance + added * np.eye(len(mean)), lower=True))

    def whiten(self, points: np.ndarray) -> np.ndarray:
        return solve_triangular(self.factor, (points - self.mean).T, lower=True).T

    def log_distance(self, points: np.ndarray) -> np.ndarray:
        """Give the logarithm of one plus each row's squared Mahalanobis distance."""
        return np.log1p(np.square(self.whiten(points)).sum(1))

    def held_out_log_distance(
        self, points: np.ndarray, was_fitted: np.ndarray, patients: np.ndarray
    ) -> np.ndarray:
        """Give each row's ``log_distance`` as if the fit had lacked all rows of its patient.

        Woodbury's identity takes a patient out of the covariance, so nothing is fitted again.
        """
        whitened, total, squares = self.whiten(points), was_fitted.sum(), np.empty(len(points))
        for patient in np.unique(patients):
            is_own = patients == patient
            taken = whitened[is_own & was_fitted]
            left = max(1, total - len(taken))
            offsets = whitened[is_own] + taken.sum(0) / left
            taken = np.vstack([taken, taken.sum(0) / np.sqrt(left)])
            overlap = taken @ offsets.T
            solved = np.linalg.solve(total * np.eye(len(taken)) - taken @ taken.T, overlap)
            squares[is_own] = left / total * ((offsets**2).sum(1) + (overlap * solved).sum(0))
        return np.log1p(squares.clip(0))


def typical_rows(points: np.ndarray) -> np.ndarray:
    """Mark the rows that are not among the oddest. Of equal rows, such as blanks, one counts."""
    one_of_each = {row.tobytes(): number for number, row in enumerate(points)}
    is_distinct = np.isin(np.arange(len(points)), list(one_of_each.values()))
    radii = np.linalg.norm(points - points[is_distinct].mean(0), axis=1)
    return is_distinct & (radii <= np.quantile(radii[is_distinct], 1 - _ODDEST, method="higher"))
