"""``Familiarity``: two limits on how far an input may lie from the training data.

The first is on the distance itself, and catches noise and photographs. It has to be wide, because
some ordinary slices, such as those of the neck, vary a great deal. The second is on the distance
beside that of the most similar training rows. It catches a head that looks ordinary, but is of
another sequence or source.
"""

import hashlib
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from cachetools import LRUCache, cached
from sklearn.utils.extmath import randomized_svd

from ..folds import clumps, encode
from ..io import Slice
from ._spaces import Gaussian, Sketch, typical_rows

_FEWEST_PATIENTS = 3
_FLAGGED = 0.016  # This share of held-out rows passes one limit or the other.
_FLAGGED_AS_FAR = 0.005  # About this share passes the first.
_NEIGHBOURS, _NEIGHBOUR_AXES = 30, 32
# Where distances are larger they also scatter more, so the limit rises faster than their mean.
_SLOPE = 1.5
_END = 0.2  # This share of a scan's slices, at either end, may hold no head.
_CHUNK = 1024


@dataclass(frozen=True)
class Familiarity:
    """What the training data looks like, and the limits that held-out patients set."""

    sketch: Sketch
    gaussian: Gaussian
    axes: np.ndarray  # Similar rows are sought along these principal axes.
    places: np.ndarray  # These are the training rows along them.
    distances: np.ndarray  # Each is a training row's, from a Gaussian that lacked its patient.
    distance_limit: float
    excess_limit: float

    @classmethod
    def fit(cls, described: np.ndarray, patients: np.ndarray, at_end: np.ndarray) -> Self:
        """Learn from descriptions (n, d). ``patients`` numbers them from 0."""
        sketch = Sketch.fit(described)
        is_typical = typical_rows(points := sketch(described))
        gaussian = Gaussian.fit(points[is_typical])
        distances = gaussian.held_out_log_distance(points, is_typical, patients)
        count = min(_NEIGHBOUR_AXES, *points.shape)
        axes = randomized_svd(points, count, n_iter=2, random_state=0)[2].T
        places, usual = points @ axes, np.empty(len(points))
        for patient in np.unique(patients):
            own = patients == patient
            usual[own] = _usual(places[own], places[~own], distances[~own])
        # A lone picture may be from the end of a scan, where slices of pure noise lie. So the limit
        # is halfway between that of the inner slices and that of all.
        inner = distances if at_end.all() else distances[~at_end]
        distance_limit = (_limit(inner, _FLAGGED_AS_FAR) + _limit(distances, _FLAGGED_AS_FAR)) / 2
        is_far = (distances > distance_limit) & ~at_end
        share_left = max(_FLAGGED - is_far.mean(), _FLAGGED_AS_FAR)
        excess_limit = _limit((distances - _SLOPE * usual)[~is_far], share_left)
        return cls(sketch, gaussian, axes, places, distances, distance_limit, excess_limit)

    def is_unfamiliar(self, described: Any, images: Sequence[Any] | None) -> np.ndarray:
        """Mark the rows that pass a limit. ``images`` tells which lie at the end of a scan."""
        marks, described = [], np.asarray(described)
        at_end = _at_end(images, len(described))
        for start in range(0, len(described), _CHUNK):
            rows = slice(start, start + _CHUNK)
            points = self.sketch(described[rows])
            distances = self.gaussian.log_distance(points)
            excess = distances - _SLOPE * _usual(points @ self.axes, self.places, self.distances)
            is_far = (distances > self.distance_limit) & ~at_end[rows]
            marks.append(is_far | (excess > self.excess_limit))
        return np.concatenate(marks)


def _usual(new: np.ndarray, places: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Give the mean distance of the training rows that are most like each new one."""
    count = min(_NEIGHBOURS, len(places))
    nearest = np.argpartition((places**2).sum(1) - 2 * new @ places.T, count - 1)
    return distances[nearest[:, :count]].mean(1)


def _limit(values: np.ndarray, share: float) -> float:
    """Give the value that ``share`` of new ones will pass.

    Of too few values, even the largest is passed more often. Their tail is then extended as an
    exponential one.
    """
    if (expected := (len(values) + 1) * share) >= 1:
        return float(np.quantile(values, 1 - share, method="weibull"))
    upper = values[values >= np.median(values)]
    return float(values.max() - (upper.mean() - upper.min()) * np.log(expected))


def _at_end(images: Sequence[Any] | None, count: int) -> np.ndarray:
    """Mark the slices near either end of a scan, where noise or a blank is no surprise."""
    marks = np.zeros(count, bool)
    for row, image in enumerate(images or ()):
        if isinstance(image, Slice) and (scan := image.scan):
            length = len(scan.grid.slice_numbers(image.plane))
            marks[row] = not _END <= (scan.position_of(image) + 0.5) / length <= 1 - _END
    return marks


def learn_familiarity(
    described: np.ndarray, y: np.ndarray, patients: np.ndarray | None, images: Sequence[Any] | None
) -> Familiarity | None:
    """Learn what rows (n, d) look like, unless there are too few patients to hold any out.

    Where the patients are not known, clumps of similar rows stand in for them.
    """
    return _learn(described, encode(y, len(y), "y"), patients, _at_end(images, len(y)))


def _digest(array: np.ndarray | None) -> bytes | None:
    return None if array is None else hashlib.sha256(np.ascontiguousarray(array).data).digest()


# A search over a whole recipe meets each fold's rows once per candidate.
@cached(LRUCache(12), key=lambda *arrays: tuple(map(_digest, arrays)), lock=threading.Lock())
def _learn(
    described: np.ndarray, labels: np.ndarray, patients: np.ndarray | None, at_end: np.ndarray
) -> Familiarity | None:
    numbers = encode(clumps(described, labels) if patients is None else patients, len(labels))
    if numbers.max() + 1 < _FEWEST_PATIENTS:
        return None
    return Familiarity.fit(described, numbers, at_end)
