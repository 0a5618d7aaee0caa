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
        return padded.reshape(len(padded), -1, self.width).sum(1).astype(np.float32)


@dataclass(frozen=True)
class Gaussian:
    """The mean and the Cholesky factor of the covariance of the typical rows."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        radii = np.linalg.norm(points - points.mean(0), axis=1)
        typical = points[radii <= np.quantile(radii, 1 - _ODDEST, method="higher")]
        centred = typical - (mean := typical.mean(0))
        covariance = (centred.T @ centred).astype(float) / len(centred)
        added = _SHRINKAGE * covariance.diagonal().mean() or 1.0
        factor = cholesky(covariance + added * np.eye(len(mean)), lower=True)
        return cls(mean, factor.astype(np.float32))

    def log_distance(self, points: np.ndarray) -> np.ndarray:
        """Give the logarithm of one plus each row's squared Mahalanobis distance."""
        whitened = solve_triangular(self.factor, (points - self.mean).T, lower=True)
        return np.log1p(np.square(whitened, dtype=float).sum(0))
