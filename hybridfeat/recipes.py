"""Named, ready pipelines."""

import os
from collections.abc import Callable
from typing import Any, Self

from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import has_fit_parameter

from .classifiers import CAEVGGClassifier, CapsNetClassifier, FineTunedClassifier, make_classifier
from .deep import CAEFeatures, DeepFeatures
from .folds import AcceptGroups, grouped_folds, groups_or_patients
from .fusion import HybridFeatures
from .io import as_rows, is_images
from .lesion import LesionFeatures
from .texture import RadiomicFeatures

# Each takes the network's parameters (backbone, weights) that the user chose.
_FEATURES: dict[str, Callable[..., Any]] = {
    "lesion": LesionFeatures,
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


class Recipe(Pipeline):
    """A ``Pipeline`` whose inner folds keep each patient on one side. See ``make_recipe``."""

    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        """Fit all steps. Without ``groups``, the patients are those whom the images know."""
        own = {name: params.pop(name) for name in list(params) if name.endswith("__groups")}
        groups = next((given for given in (groups, *own.values()) if given is not None), None)
        if groups is None and is_images(X):
            groups = groups_or_patients(None, as_rows(X))
        if groups is None:
            return super().fit(X, y, **params)
        if any("__" in name for name in params):  # Arguments for named steps rule out routing.
            takers = [name for name, step in self.steps if has_fit_parameter(step, "groups")]
            return super().fit(X, y, **params, **{f"{name}__groups": groups for name in takers})
        with grouped_folds(self, y, groups) as arguments:
            return super().fit(X, y, **params, **arguments)

    def get_metadata_routing(self) -> MetadataRouter:
        """Request groups, whether or not a step does."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return super().get_metadata_routing().add(patients=AcceptGroups(), method_mapping=mapping)


def make_recipe(
    name: str,
    *,
    backbone: Any = None,
    classifier: Any = None,
    weights: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    **settings: Any,
) -> Recipe:
    """Make a pipeline with the steps "features" and "classifier". A network is the second alone.

    Parameters
    ----------
    name : str
        "lesion", "hybrid", "deep", "texture", "radiomics" or "cae-hybrid"; or one of the networks
        "finetune", "cae-vgg" and "capsnet".
    backbone, weights : optional
        As for ``DeepFeatures``. A recipe with no pretrained network has no use for them.
    classifier : str or estimator, optional
        A name for ``make_classifier``. By default an RBF SVM with sigma searched. The networks
        have no use for it.
    epochs : int, optional
        For the recipes that train a network or an attention head.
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
        classifier = make_classifier(classifier or "svm-rbf")
    first = (_FEATURES | _NETWORKS)[name](**network).set_params(**settings)
    if epochs is not None:
        first.set_params(
            **dict.fromkeys({"epochs", "deep__epochs"} & set(first.get_params()), epochs)
        )
    if name in _NETWORKS:
        return Recipe([("classifier", first)])
    return Recipe([("features", first), ("classifier", classifier)])
