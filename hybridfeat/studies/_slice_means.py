"""A slice recipe gives one answer for each scan, so that it can be compared with a scan model."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from ..classifiers import SensitivityClassifier
from ..folds import fit_grouped
from ..io import Scan, Slice, images_in, object_array
from ..prediction import predict_scores, takes_scans
from ..recipes import Recipe


class MeanOfSlices(ClassifierMixin, BaseEstimator):
    """Train on each slice with its scan's label, and give a scan its slices' mean probabilities."""

    predicts_likeliest_class = True

    def __init__(self, estimator: Any, sequences: tuple[str, ...]) -> None:
        self.estimator = estimator
        self.sequences = sequences

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        cuts = self._cut(X)
        owners = np.repeat(np.arange(len(cuts)), list(map(len, cuts)))
        slices = object_array(image for cut in cuts for image in cut)
        patients = owners if groups is None else np.asarray(groups)[owners]
        self.estimator_ = fit_grouped(self.estimator, slices, np.asarray(y)[owners], patients)
        self.classes_ = self.estimator_.classes_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        cuts = (object_array(image.without_mask() for image in cut) for cut in self._cut(X))
        return np.array(
            [predict_scores(self.estimator_, cut).filter(regex="^proba_").mean() for cut in cuts]
        )

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]

    def _cut(self, X: Any) -> list[list[Slice]]:
        cuts = [scan.select(self.sequences).slices() for scan in images_in(X) or ()]
        return [[image for image in cut if np.asarray(image).any()] or cut for cut in cuts]


def for_scans(estimator: Any, scans: list[Scan]) -> Any:
    """Give an estimator that takes these scans. A slice recipe gets the sequences that all have."""
    if not isinstance(estimator, Recipe) or takes_scans(estimator):
        return estimator
    if isinstance(estimator[-1], SensitivityClassifier):
        raise ValueError("A slice recipe's threshold is for slices. Evaluate it apart from scans.")
    shared = tuple(name for name in scans[0].sequences if all(name in s.sequences for s in scans))
    if not shared:
        raise ValueError("A slice recipe needs a sequence that every scan has. Give a modality.")
    return MeanOfSlices(estimator, shared)
