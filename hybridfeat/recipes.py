"""Named, ready pipelines."""

import os
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline

from .classifiers import CAEVGGClassifier, CapsNetClassifier, FineTunedClassifier, make_classifier
from .deep import CAEFeatures, DeepFeatures
from .fusion import HybridFeatures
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


def make_recipe(
    name: str,
    *,
    backbone: Any = None,
    classifier: Any = None,
    weights: str | os.PathLike[str] | None = None,
    epochs: int | None = None,
    **settings: Any,
) -> Pipeline:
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
        return Pipeline([("classifier", first)])
    return Pipeline([("features", first), ("classifier", classifier)])
