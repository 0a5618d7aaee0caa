"""Find the objects within a model."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

_RECORDS = ("cv_results_", "best_params_", "scorer_")  # estimators in these predict nothing


def _members(thing: Any) -> list[Any]:
    if isinstance(thing, dict):
        return list(thing.values())
    if isinstance(thing, list | tuple) or getattr(thing, "dtype", None) == "O":
        return list(getattr(thing, "flat", thing))
    return [] if isinstance(thing, type) else list(getattr(thing, "__dict__", {}).values())


def everything(thing: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Give a model and each object within it."""
    seen = set() if seen is None else seen
    if id(thing) not in seen:
        seen.add(id(thing))
        yield thing
        for member in _members(thing):
            yield from everything(member, seen)


def in_use(thing: Any) -> list[BaseEstimator]:
    """Give the estimators that predict: fitted copies, and not the templates they came from."""
    if not isinstance(thing, BaseEstimator):
        return [part for member in _members(thing) for part in in_use(member)]
    own = {name: value for name, value in vars(thing).items() if name not in _RECORDS}
    fitted = in_use([value for name, value in own.items() if name.endswith("_")])
    return [thing, *(fitted or in_use(own))]


def last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Give a pipeline's classifier and its input, so that labels and scores share a transform."""
    while type(model) is Pipeline:
        for _, step in model.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        model = model[-1]
    return model, X
