"""The fitted estimators within a model.

One of ours that holds others has a method ``inner_parts``. scikit-learn's composites keep them
under the few documented attributes that are named here.
"""

from collections.abc import Iterator
from typing import Any


def inner_parts(model: Any) -> list[Any]:
    """Give the estimators that a fitted model calls directly, and not their templates."""
    if hasattr(model, "inner_parts"):
        return model.inner_parts()
    for name in ("steps", "transformer_list", "transformers_"):
        if hasattr(model, name):
            return [part for _, part, *_ in getattr(model, name) if hasattr(part, "fit")]
    if hasattr(model, "calibrated_classifiers_"):
        return [calibrated.estimator for calibrated in model.calibrated_classifiers_]
    if hasattr(model, "estimators_"):
        return list(model.estimators_)
    names = ("best_estimator_", "estimator_")
    return [getattr(model, name) for name in names if hasattr(model, name)][:1]


def fitted_parts(model: Any) -> Iterator[Any]:
    """Give a model, and then each estimator within it at any depth."""
    yield model
    for part in inner_parts(model):
        yield from fitted_parts(part)


def parts_with(model: Any, attribute: str) -> list[Any]:
    """Give the estimators within a model that have a fitted attribute, such as ``history_``."""
    return [part for part in fitted_parts(model) if attribute in getattr(part, "__dict__", ())]
