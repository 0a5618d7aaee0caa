"""Scale pooled features for an SVM, and steady them against a left-right flip."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from ..engine import column_scale

_DAMPED = 256  # At most this many directions are damped.


@dataclass(frozen=True)
class Damping:
    """Shrinks the directions in which features change when their image is mirrored.

    Such a change says nothing of the lesion's kind. Once it is damped, one view of a new image
    serves as well as the mean of two.

    Examples
    --------
    >>> plain = np.random.default_rng(0).normal(size=(50, 3))
    >>> Damping.fit(plain, plain * [-1, 1, 1])(np.ones((1, 3))).round(2).tolist()
    [[0.5, 1.0, 1.0]]
    """

    axes: np.ndarray  # These are orthonormal rows (directions, columns).
    removed: np.ndarray  # This is the share that is taken away along each.

    @classmethod
    def fit(cls, plain: np.ndarray, mirrored: np.ndarray) -> Self:
        """Learn from the standardised features (n, columns) of images and their mirror images."""
        changes = plain - mirrored
        rank = min(changes.shape)
        _, sizes, axes = randomized_svd(changes, min(rank, _DAMPED), n_iter=3, random_state=0)
        typical = np.square(changes).sum() / rank + 1e-6
        return cls(axes, 1 - (1 + sizes**2 / typical) ** -0.5)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return table - (table @ self.axes.T * self.removed) @ self.axes


def learn_scale(
    views: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Damping | None]:
    """Give the mean, the gain and the damping that bring features to a total variance of 1.

    ``views`` is (n, views, columns), and ``shares`` has each column's relative variance. Only a
    second view teaches a damping.
    """
    mean, spread, varies = column_scale(views[:, 0])
    shares = varies * shares
    gain = np.sqrt(shares / (shares.sum() or 1)) / np.where(varies, spread, 1)
    mean, gain = mean.astype(np.float32), gain.astype(np.float32)
    plain, *mirrored = ((views - mean) * gain).swapaxes(0, 1)
    damping = Damping.fit(plain, *mirrored) if mirrored else None
    if damping:
        gain /= np.sqrt(damping(plain).var(0).sum()) or 1
    return mean, gain, damping
