"""Named, ready pipelines."""

import os
from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline

from .classifiers import make_classifier
from .deep import DeepFeatures
from .fusion import HybridFeatures
from .lesion import LesionFeatures

# Each takes the network's parameters (backbone, weights) that the user chose.
_FEATURES: dict[str, Callable[..., Any]] = {
    "lesion": LesionFeatures,
    "hybrid": lambda **network: HybridFeatures(DeepFeatures(**network)),
    "deep": lambda **network: HybridFeatures(DeepFeatures(**network), texture="drop"),
    "texture": lambda **_: HybridFeatures("drop"),
}


def make_recipe(
    name: str,
    *,
    backbone: Any = None,
    classifier: Any = None,
    weights: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Pipeline:
    """Make a pipeline with the steps "features" and "classifier".

    Parameters
    ----------
    name : {"lesion", "hybrid", "deep", "texture"}
    backbone, weights : optional
        As for ``DeepFeatures``. A recipe with no network has no use for them.
    classifier : str or estimator, optional
        A name for ``make_classifier``. By default an RBF SVM with sigma searched.
    **settings
        Any of ``device``, ``precision``, ``batch_size``, ``cache``, ``n_jobs`` and ``verbose``.
    """
    if name not in _FEATURES:
        raise ValueError(f"recipe={name!r} is not known. Choose {', '.join(_FEATURES)}.")
    network = {k: v for k, v in {"backbone": backbone, "weights": weights}.items() if v is not None}
    if classifier is None or isinstance(classifier, str):
        classifier = make_classifier(classifier or "svm-rbf")
    features = _FEATURES[name](**network).set_params(**settings)
    return Pipeline([("features", features), ("classifier", classifier)])
