"""How groups reach the splits inside any estimator."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from ._splits import groups_per_class, stratified_folds


class AcceptGroups(BaseEstimator):
    """A pipeline step that changes nothing, so that the pipeline takes groups whatever follows."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> Any:
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return True


def takes_groups(thing: Any, method: str = "fit") -> bool:
    """Tell whether an estimator or a splitter, or one inside it, requests groups."""
    routing = get_routing_for_object(thing)
    if not isinstance(routing, MetadataRouter):
        return bool(routing.consumes(method, ["groups"]))
    try:
        with sklearn.config_context(enable_metadata_routing=True):
            process_routing(thing, method, groups=[])
    except TypeError:
        return False
    return True


def fit_grouped(estimator: Any, X: Any, y: Any, groups: Any) -> Any:
    """Fit a clone so that none of its searches, calibrations or validations splits a group."""
    return call_grouped(clone(estimator), "fit", X, y, groups)


def call_grouped(model: Any, method: str, X: Any, y: Any, groups: Any) -> Any:
    """Call a model's fitting method so that its inner folds respect the groups."""
    fit = getattr(model, method)
    if groups is None:
        return fit(X, y)
    with grouped_folds(model, y, groups) as arguments:
        return fit(X, y, **arguments)


@contextmanager
def grouped_folds(model: Any, y: Any, groups: Any) -> Iterator[dict[str, Any]]:
    """For a block, make a model's inner folds respect groups. Give the arguments for its fit."""
    parts = list(_parts(model))
    own_folds = [(part, part.cv) for part, _ in parts if "cv" in part.get_params(deep=False)]
    try:
        with sklearn.config_context(enable_metadata_routing=True):
            for part, nested in parts:
                _split_by_group(part, y, groups, nested)
                _insert_group_sinks(part)
            try:
                routed = takes_groups(model)
            except NotImplementedError:  # AdaBoost bars routing through anything that holds it.
                routed = False
        steps = [n for n, step in getattr(model, "steps", ()) if has_fit_parameter(step, "groups")]
        if steps and not routed:
            model.transform_input = None  # Its default needs routing.
        with sklearn.config_context(enable_metadata_routing=routed):
            yield {"groups": groups} if routed else {f"{name}__groups": groups for name in steps}
    finally:
        for part, cv in own_folds:
            part.cv = cv


def _parts(thing: Any, nested: bool = False) -> Iterator[tuple[Any, bool]]:
    """Give each estimator within, grids' candidates too, and whether it may get other rows."""
    if isinstance(thing, BaseEstimator):
        yield thing, nested
        same_rows = isinstance(thing, Pipeline) and not hasattr(thing, "fit_resample")
        yield from _parts(list(thing.get_params(deep=False).values()), nested or not same_rows)
    elif isinstance(thing, dict):
        yield from _parts(list(thing.values()), nested)
    elif isinstance(thing, list | tuple):
        for item in thing:
            yield from _parts(item, nested)


def _split_by_group(part: Any, y: Any, groups: Any, nested: bool) -> None:
    own = has_fit_parameter(part, "groups") and not isinstance(part, Pipeline)
    if own and not takes_groups(part):
        part.set_fit_request(groups=True)
    cv = part.get_params(deep=False).get("cv", "none")
    if not (cv is None or isinstance(cv, Integral) or hasattr(cv, "get_n_splits")):
        return
    grouped = hasattr(cv, "get_n_splits") and takes_groups(cv, "split")
    count = int(cv) if isinstance(cv, Integral) else getattr(cv, "n_splits", 5)
    if own:
        part.cv = cv if grouped else count
    elif not nested:
        part.cv = (
            list(cv.split(y, y, groups))
            if grouped
            else stratified_folds(np.asarray(y), groups, count)
        )
        if not part.cv:
            raise ValueError(f"Too few patients per class for the folds of {type(part).__name__}.")
    elif isinstance(part, StackingClassifier) or (
        isinstance(part, CalibratedClassifierCV) and not part.ensemble
    ):
        raise ValueError(
            f"Inside another estimator, this {type(part).__name__} cannot keep patients together "
            "in its folds. Make it the outermost estimator, or a step of the outermost pipeline."
        )
    elif not grouped:
        part.cv = StratifiedGroupKFold(max(2, min(count, groups_per_class(y, groups).min())))


def _insert_group_sinks(part: Any) -> None:
    """Add ``AcceptGroups`` where scikit-learn routes by one estimator and then fits another."""
    params = part.get_params(deep=False)
    candidates = params.get("param_grid") or params.get("param_distributions")
    if isinstance(params.get("estimator"), Pipeline) and any(_parts(candidates)):
        part.estimator.steps = _after_sink(part.estimator.steps)
    if isinstance(part, StackingClassifier) and takes_groups(part):
        final = LogisticRegression() if part.final_estimator is None else part.final_estimator
        part.final_estimator = Pipeline(_after_sink(getattr(final, "steps", [("final", final)])))


def _after_sink(steps: list[Any]) -> list[Any]:
    return steps if steps[0][0] == "accept_groups" else [("accept_groups", AcceptGroups()), *steps]
