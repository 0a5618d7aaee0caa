"""Named, ready pipelines."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import has_fit_parameter

from .classifiers import (
    CAEVGGClassifier,
    CapsNetClassifier,
    FineTunedClassifier,
    SensitivityClassifier,
    make_classifier,
)
from .deep import CAEFeatures, DeepFeatures
from .engine import fitted_parts, remembering
from .familiarity import Familiarity, learn_familiarity
from .folds import AcceptGroups, encode, grouped_folds, groups_or_patients, stratified_sample
from .fusion import HybridFeatures
from .io import images_in, object_array
from .lesion import LesionFeatures
from .scans import ScanFeatures, names_in
from .texture import RadiomicFeatures

# Each takes the network's parameters (backbone, weights) that the user chose.
_FEATURES: dict[str, Callable[..., Any]] = {
    "lesion": LesionFeatures,
    "scan": lambda **network: ScanFeatures(fuse=True, **network),
    "hybrid": lambda **network: HybridFeatures(DeepFeatures(**network)),
    "deep": lambda **network: HybridFeatures(DeepFeatures(**network), texture="drop"),
    "texture": lambda **_: HybridFeatures("drop"),
    "radiomics": lambda **_: HybridFeatures("drop", texture=RadiomicFeatures(), n_components=None),
    "cae-hybrid": lambda **_: HybridFeatures(CAEFeatures()),
}
_NETWORKS: dict[str, Callable[..., Any]] = {
    "finetune": FineTunedClassifier,
    "cae-vgg": CAEVGGClassifier,
    "capsnet": lambda **_: CapsNetClassifier(),
}
RECIPES = (*_FEATURES, *_NETWORKS)
_MOST_DESCRIBED = 2000  # This many training rows are enough to learn what they look like.


class Recipe(Pipeline):
    """A ``Pipeline`` whose inner folds keep each patient on one side. See ``make_recipe``.

    Attributes
    ----------
    familiarity_
        What the training data looks like, for the column unfamiliar of ``predict_table``. It is
        None if there were too few patients to learn that.
    """

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Fit all steps. Without ``groups``, the patients are those whom the images know."""
        own = {name: params.pop(name) for name in list(params) if name.endswith("__groups")}
        groups = next((given for given in (groups, *own.values()) if given is not None), None)
        images = images_in(X)
        groups = groups_or_patients(groups, images) if images else groups
        self.__dict__.pop("familiarity_", None)
        try:
            with remembering():
                self._fit_steps(X, y, groups, params)
                if is_classifier(self):
                    self.familiarity_ = self._learn_familiarity(X, np.ravel(y), groups, images)
        finally:
            self.__dict__.pop("_classifier_input", None)
        return self

    def _fit_steps(self, X: Any, y: Any, groups: Any, params: dict[str, Any]) -> None:
        if groups is None:
            super().fit(X, y, **params)
        elif any("__" in name for name in params):  # Arguments for named steps rule out routing.
            takers = [name for name, step in self.steps if has_fit_parameter(step, "groups")]
            super().fit(X, y, **params, **{f"{name}__groups": groups for name in takers})
        else:
            with grouped_folds(self, y, groups) as arguments:
                super().fit(X, y, **params, **arguments)

    def _fit(self, *args: Any, **kwargs: Any) -> Any:
        """Fit the transformers as ``Pipeline`` does, and keep their output until ``fit`` ends."""
        features = super()._fit(*args, **kwargs)
        if is_classifier(self):
            self._classifier_input = features
        return features

    def describing_step(self) -> tuple[int, Any]:
        """Give the number of the step that describes images, and its estimator that does so.

        Where there is none, the classifier's input serves, and the estimator is None.
        """
        for number, (_, step) in enumerate(self.steps):
            part = step.estimator_ if isinstance(step, SensitivityClassifier) else step
            if any(
                hasattr(part, f"{call}_and_describe") for call in ("transform", "predict_proba")
            ):
                return number, part
        return len(self.steps) - 1, None

    def _learn_familiarity(
        self, X: Any, y: np.ndarray, groups: Any, images: list[Any] | None
    ) -> Familiarity | None:
        rows, (number, describer) = stratified_sample(y, _MOST_DESCRIBED), self.describing_step()
        some = None if images is None else [images[row] for row in rows]
        if describer is None and images_in(self._classifier_input):
            return None
        if describer is None:
            described = np.asarray(_safe_indexing(self._classifier_input, rows))
        else:
            inputs = object_array(some) if some and number == 0 else _safe_indexing(X, rows)
            described = describer.describe(through(self.steps[:number], inputs))
        if described.ndim != 2 or described.dtype.kind != "f" or not np.isfinite(described).all():
            return None
        patients = None if groups is None else encode(groups, len(y))[rows]
        return learn_familiarity(described, y[rows], patients, some)

    def get_metadata_routing(self) -> MetadataRouter:
        """Request groups, whether or not a step does."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return super().get_metadata_routing().add(patients=AcceptGroups(), method_mapping=mapping)


def through(steps: Sequence[tuple[str, Any]], X: Any) -> Any:
    """Apply some fitted steps of a pipeline."""
    for _, step in steps:
        X = X if step in (None, "passthrough") else step.transform(X)
    return X


def make_recipe(
    name: str,
    *,
    backbone: Any = None,
    classifier: Any = None,
    weights: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    clinical: Sequence[str] | None = None,
    sensitivity: float | None = None,
    pos_label: Any = None,
    **settings: Any,
) -> Recipe:
    """Make a pipeline with the steps "features" and "classifier". A network is the second alone.

    Parameters
    ----------
    name : str
        For slices, "lesion", "hybrid", "deep", "texture", "radiomics" or "cae-hybrid", or one of
        the networks "finetune", "cae-vgg" and "capsnet". For one label per scan, "scan".
    backbone, weights : optional
        As for ``DeepFeatures``. A recipe with no pretrained network has no use for them.
    classifier : str or estimator, optional
        A name for ``make_classifier``. By default an RBF SVM with sigma searched, and "logistic"
        for scans. The networks have no use for it.
    epochs : int, optional
        For the recipes that train a network or an attention head.
    clinical : list of str, optional
        For "scan": columns to add. ``X`` is then a DataFrame with these and a column of scans.
    sensitivity : float, optional
        For two classes: the share of the positive one to find, such as 0.95. The classifier is
        then wrapped in a ``SensitivityClassifier``.
    pos_label : optional
        That positive class. By default the one that means tumour, or else the later in order.
    **settings
        Any of ``device``, ``precision``, ``batch_size``, ``cache``, ``n_jobs`` and ``verbose``.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> data = make_phantoms(8, n_slices=2, random_state=0)
    >>> make_recipe("texture").fit(data.images, data.target).predict_proba(data.images).shape
    (16, 2)
    """
    if name not in RECIPES:
        raise ValueError(f"recipe={name!r} is not known. Choose {', '.join(RECIPES)}.")
    network = {k: v for k, v in {"backbone": backbone, "weights": weights}.items() if v is not None}
    if classifier is None or isinstance(classifier, str):
        classifier = make_classifier(classifier or ("logistic" if name == "scan" else "svm-rbf"))
    first = (_FEATURES | _NETWORKS)[name](**network).set_params(**settings)
    if epochs is not None:
        first.set_params(
            **dict.fromkeys({"epochs", "deep__epochs"} & set(first.get_params()), epochs)
        )
    if names_in(clinical):
        if name != "scan":
            raise ValueError(f'Clinical columns need the recipe "scan", not "{name}".')
        first.set_params(clinical=list(names_in(clinical)))
    features, last = ([], first) if name in _NETWORKS else ([("features", first)], classifier)
    if sensitivity is not None:
        if not 0 < sensitivity < 1:
            raise ValueError(f"sensitivity={sensitivity} must lie between 0 and 1, such as 0.95.")
        last = SensitivityClassifier(last, sensitivity=sensitivity, pos_label=pos_label)
    return Recipe([*features, ("classifier", last)])


def scan_features(model: Any) -> list[ScanFeatures]:
    """List the ``ScanFeatures`` within a model, whether or not that is fitted."""
    parts = [
        *fitted_parts(model),
        *(model.get_params().values() if hasattr(model, "get_params") else ()),
    ]
    return [part for part in parts if isinstance(part, ScanFeatures)]


def clinical_columns(model: Any) -> tuple[str, ...]:
    """Give the columns of a table that a model reads beside the scans."""
    return names_in([name for part in scan_features(model) for name in names_in(part.clinical)])


def clinical_alone(model: Any) -> Any:
    """Give an unfitted copy of a scan model that reads only its clinical columns."""
    if not clinical_columns(model):
        raise ValueError(
            'The model has no clinical columns. See make_recipe("scan", clinical=...).'
        )
    return _with_scan_params(model, blocks=())


def images_alone(model: Any) -> Any:
    """Give an unfitted copy of a scan model that reads no clinical column."""
    return _with_scan_params(model, clinical=None)


def _with_scan_params(model: Any, **params: Any) -> Any:
    copy = clone(model)
    for part in scan_features(copy):
        part.set_params(**params)
    return copy
