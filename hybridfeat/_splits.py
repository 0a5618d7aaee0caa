"""Folds that respect groups, and the way that groups reach an estimator's inner splits."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, has_fit_parameter

Split = tuple[np.ndarray, np.ndarray]


def encode(values: Any, length: int, name: str = "groups") -> np.ndarray:
    """Number a column of ids from 0, in sorted order."""
    column = np.asarray(values)
    if column.shape != (length,):
        raise ValueError(f"{name} has the shape {column.shape}, but X has {length} rows.")
    if (missing := np.flatnonzero(pd.isna(column))).size:
        raise ValueError(f"{name} is missing for {missing.size} rows, first at row {missing[0]}.")
    return pd.factorize(column, sort=True)[0]


def check_labels(y: Any, length: int) -> np.ndarray:
    """Give class labels as a 1-D array, one for each of ``length`` rows."""
    if y is None:
        raise ValueError(
            "This requires y to be passed, but the target y is None: the data has no labels."
        )
    labels = column_or_1d(y, warn=True)
    encode(labels, length, "y")
    check_classification_targets(labels)
    return labels


def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Merge two numberings of the same rows: rows that share either number share the result."""
    offset = first.max() + 1
    size = offset + second.max() + 1
    links = coo_array((np.ones(len(first)), (first, offset + second)), (size, size))
    return np.unique(connected_components(links, directed=False)[1][first], return_inverse=True)[1]


def groups_per_class(y: Any, groups: Any) -> pd.Series:
    units = np.arange(len(y)) if groups is None else np.asarray(groups)
    return pd.Series(units).groupby(np.asarray(y)).nunique()


def stratified_folds(
    y: np.ndarray, groups: Any, count: int, seed: int | None = None
) -> list[Split]:
    """Give at most ``count`` stratified folds that split no group; none if there cannot be two.

    There are fewer folds where the rarest class has fewer groups. A class that has a single group
    cannot be held out, and trains in every fold.
    """
    units = np.arange(len(y)) if groups is None else encode(groups, len(y))
    sizes = groups_per_class(y, units)
    pinned = np.isin(units, units[np.isin(y, sizes.index[sizes < 2])])
    free = np.flatnonzero(~pinned)
    if len(free) == 0 or (count := min(count, groups_per_class(y[free], units[free]).min())) < 2:
        return []
    shuffling = {"shuffle": seed is not None, "random_state": seed}
    if units.max() + 1 == len(y):
        parts = StratifiedKFold(count, **shuffling).split(free, y[free])
    else:
        parts = StratifiedGroupKFold(count, **shuffling).split(free, y[free], units[free])
    return [(np.setdiff1d(np.arange(len(y)), free[t]), free[t]) for _, t in parts if len(t)]


def stratified_sample(y: np.ndarray, count: int, least: int = 100) -> np.ndarray:
    """Choose at most ``count`` rows: ``least`` of each class first, then in proportion."""
    order = np.random.default_rng(0).permutation(len(y))
    rank = np.empty(len(y))
    for label in np.unique(y):
        members = order[y[order] == label]
        place = np.arange(len(members))
        rank[members] = np.where(place < least, place - least, place / len(members))
    return np.sort(np.argsort(rank)[:count])


def takes_groups(thing: Any, method: str = "fit") -> bool:
    """Tell whether an estimator or a splitter, or one inside it, requests groups."""
    return bool(get_routing_for_object(thing).consumes(method, ["groups"]))


def fit_grouped(estimator: Any, X: Any, y: np.ndarray, groups: np.ndarray | None) -> Any:
    """Fit a clone so that none of its searches, calibrations or validations splits a group."""
    model = clone(estimator)
    if groups is None:
        return model.fit(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        for part, nested in _parts(model):
            _respect_groups(part, y, groups, nested)
        if takes_groups(model):
            return model.fit(X, y, groups=groups)
    return model.fit(X, y)


def _parts(thing: Any, nested: bool = False) -> Iterator[tuple[Any, bool]]:
    """Give each estimator within, grids' candidates too, and whether it is fitted on a subset."""
    if isinstance(thing, BaseEstimator):
        yield thing, nested
        inner = list(thing.get_params(deep=False).values())
        yield from _parts(inner, nested or not hasattr(thing, "steps"))
    elif isinstance(thing, dict):
        yield from _parts(list(thing.values()), nested)
    elif isinstance(thing, list | tuple):
        for item in thing:
            yield from _parts(item, nested)


def _respect_groups(part: Any, y: np.ndarray, groups: np.ndarray, nested: bool) -> None:
    router = isinstance(get_routing_for_object(part), MetadataRouter)
    if has_fit_parameter(part, "groups") and not router and not takes_groups(part):
        part.set_fit_request(groups=True)
    cv = part.get_params(deep=False).get("cv", "none")
    if cv is None or isinstance(cv, Integral):
        count = int(cv or 5)
    elif hasattr(cv, "get_n_splits") and not takes_groups(cv, "split"):
        count = getattr(cv, "n_splits", 5)
    else:
        return
    if isinstance(part, CalibratedClassifierCV | StackingClassifier) and not nested:
        part.cv = stratified_folds(y, groups, count)  # these two do not always pass groups on
    elif router:
        part.cv = StratifiedGroupKFold(max(2, min(count, groups_per_class(y, groups).min())))
    elif has_fit_parameter(part, "groups"):
        part.cv = count
