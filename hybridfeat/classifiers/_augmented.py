"""``Augmented``: train on flips and quarter turns."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, MetaEstimatorMixin
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..engine import TakesImages
from ..folds import check_labels, encode, fit_grouped, groups_or_patients
from ..io import as_slices, object_array

_VIEWS = {"all": range(8), "flips": (0, 4, 6), "mirror": (0, 4)}


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class Augmented(ClassifierMixin, MetaEstimatorMixin, TakesImages):
    """Fit a classifier on the training images and their flips and turns; predict on the originals.

    The views of one image, and of one patient, stay together in the classifier's inner folds.

    Parameters
    ----------
    estimator : classifier that takes images
    views : {"all", "flips", "mirror"}
        All eight flips and quarter turns; the image and its two flips; or the image and its
        left-right flip. Each view costs one more feature extraction.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "estimator": [HasMethods(["fit", "predict"])],
        "views": [StrOptions(set(_VIEWS))],
    }

    def __init__(self, estimator: Any, *, views: str = "all") -> None:
        self.estimator = estimator
        self.views = views

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit a clone of the estimator on all views."""
        self._validate_params()
        slices, views = as_slices(X), _VIEWS[self.views]
        y = check_labels(y, len(slices))
        groups = groups_or_patients(groups, slices)
        groups = np.arange(len(y)) if groups is None else encode(groups, len(y))
        images = object_array(image.turned(view) for image in slices for view in views)
        self.estimator_ = fit_grouped(
            self.estimator, images, y.repeat(len(views)), groups.repeat(len(views))
        )
        self.classes_ = self.estimator_.classes_
        return self

    def _call(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, method)(object_array(as_slices(X)))

    def predict(self, X: Any) -> np.ndarray:
        """Give the label of each image."""
        return self._call("predict", X)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the class probabilities of each image."""
        return self._call("predict_proba", X)

    @_inner_has("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Give the estimator's scores of each image."""
        return self._call("decision_function", X)
