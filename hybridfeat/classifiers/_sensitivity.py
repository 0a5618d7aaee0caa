"""``SensitivityClassifier``: a threshold that finds a chosen share of the positive class."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _num_samples, check_is_fitted

from ..folds import (
    Split,
    check_labels,
    fit_grouped,
    folds_without_groups,
    groups_or_patients,
    positive_class,
    stratified_folds,
)
from ..io import images_in


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class SensitivityClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Predict one of two classes by the highest threshold that keeps a wanted sensitivity.

    The threshold comes from the scores of held-out patients, pooled over inner folds. Predictions
    are then those of scikit-learn's ``FixedThresholdClassifier``. Probabilities stay as they are.
    As the last step of a pipeline, it repeats no feature extraction.

    Parameters
    ----------
    estimator : classifier
        It is fitted once for each inner fold, and then on all rows.
    sensitivity : float
        The share of the positive class to find, between 0 and 1.
    pos_label : optional
        The positive class. By default the one that means tumour, or else the later in order.
    cv : int
        The number of inner folds. There are fewer where a class has too few groups.

    Attributes
    ----------
    estimator_ : classifier
    pos_label_
    threshold_ : float
        The least probability of ``pos_label_`` that predicts it. For an estimator with no
        probabilities, it is the least score.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from hybridfeat import LogisticClassifier
    >>> X, y = make_classification(200, class_sep=0.5, random_state=0)
    >>> SensitivityClassifier(LogisticClassifier(), sensitivity=0.95).fit(X, y).threshold_ < 0.5
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["predict_proba"]), HasMethods(["decision_function"])],
        "sensitivity": [Interval(Real, 0, 1, closed="neither")],
        "pos_label": [Real, str, "boolean", None],
        "cv": [Interval(Integral, 2, None, closed="left")],
    }

    def __init__(
        self, estimator: Any, *, sensitivity: float = 0.95, pos_label: Any = None, cv: int = 5
    ) -> None:
        self.estimator = estimator
        self.sensitivity = sensitivity
        self.pos_label = pos_label
        self.cv = cv

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Choose the threshold, and fit on all rows. Inner folds keep ``groups`` whole."""
        self._validate_params()
        (X,) = indexable(X)
        y = check_labels(y, _num_samples(X))
        if len(classes := np.unique(y)) != 2:
            raise ValueError(
                f"Only binary classification is supported with a sensitivity, but y has "
                f"{len(classes)} class(es). Merge the labels into two, or ask for no sensitivity."
            )
        self.pos_label_ = classes.tolist()[positive_class(classes, self.pos_label)]
        images = images_in(X)
        groups = groups if images is None else groups_or_patients(groups, images)
        groups = None if groups is None else np.asarray(groups)
        self.estimator_, self.classes_ = fit_grouped(self.estimator, X, y, groups), classes
        scores = []
        for fit, held in self._folds(X, y, groups, is_table=images is None):
            own_groups = None if groups is None else groups[fit]
            model = fit_grouped(self.estimator, _safe_indexing(X, fit), y[fit], own_groups)
            if len(positives := held[y[held] == self.pos_label_]):
                scores += list(self._positive_scores(model, _safe_indexing(X, positives)))
        self.threshold_ = self._threshold(np.sort(scores))
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def _folds(self, X: Any, y: np.ndarray, groups: Any, *, is_table: bool) -> list[Split]:
        if groups is None and is_table and np.asarray(X).dtype.kind == "f":
            return folds_without_groups(np.asarray(X), y, self.cv)
        return stratified_folds(y, groups, self.cv)

    def _positive_scores(self, model: Any, X: Any) -> np.ndarray:
        column = self.classes_.tolist().index(self.pos_label_)
        if hasattr(model, "predict_proba"):
            return model.predict_proba(X)[:, column]
        return model.decision_function(X) * (1 if column else -1)

    def _threshold(self, ordered: np.ndarray) -> float:
        """A new positive falls below the k-th of n held-out ones with a chance of k / (n + 1)."""
        if not (count := len(ordered)):
            raise ValueError(
                f"A sensitivity needs two or more patients of the class {self.pos_label_!r}, so "
                "that one can be held out. Add data, or ask for no sensitivity."
            )
        rank = int((count + 1) * (1 - self.sensitivity) + 1e-9)
        if rank < 1:
            warnings.warn(
                f"There are too few cases of {self.pos_label_!r} to set a sensitivity of "
                f"{self.sensitivity:.0%}. The threshold is the lowest of their held-out scores.",
                stacklevel=3,
            )
        return float(ordered[np.clip(rank, 1, count) - 1])

    def predict(self, X: Any) -> np.ndarray:
        """Give ``pos_label_`` where its score reaches the threshold, and else the other class."""
        check_is_fitted(self)
        return FixedThresholdClassifier(
            FrozenEstimator(self.estimator_), threshold=self.threshold_, pos_label=self.pos_label_
        ).predict(X)

    def labels_for(self, scores: np.ndarray) -> np.ndarray:
        """Give what ``predict`` would, from a score for each of the two classes (n, 2)."""
        column = self.classes_.tolist().index(self.pos_label_)
        return self.classes_[np.where(scores[:, column] >= self.threshold_, column, 1 - column)]

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the estimator's class probabilities."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(X)

    @_inner_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Give the estimator's scores."""
        check_is_fitted(self)
        return self.estimator_.decision_function(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags
