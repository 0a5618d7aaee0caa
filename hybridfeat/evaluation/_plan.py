"""The folds of an evaluation: our own, perhaps repeated, or the user's."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from ..datasets import as_text, split_of
from ..folds import Split, groups_per_class, stratified_folds, takes_groups
from ._study import Study

# Below this many patients, one deal of the folds moves an AUC by a few hundredths.
_SMALL_COHORT, _REPEATS = 200, 3


@dataclass(frozen=True)
class Plan:
    """Each split, with the name of its test fold and the repeat that it belongs to."""

    splits: list[Split]
    names: list[Any]
    repeats: list[int]
    description: str


def plan_folds(study: Study, cv: Any, repeats: int | None, seed: int) -> Plan:
    """Make folds from a count or from a column of names, or check the user's splits."""
    if len(classes := np.unique(study.y)) < 2:
        raise ValueError(
            f"All images have the label {classes.tolist()[0]!r}; two classes are needed."
        )
    if not (repeats is None or (isinstance(repeats, Integral) and repeats >= 1)):
        raise ValueError(f"repeats={repeats!r} must be a whole number of at least 1.")
    if isinstance(cv, Integral):
        is_small = study.has_scans and len(set(study.units)) < _SMALL_COHORT
        return _own_folds(study, int(cv), repeats or (_REPEATS if is_small else 1), seed)
    if repeats not in (None, 1):
        raise ValueError("Given folds cannot be repeated. Give a count of folds, or no repeats.")
    if isinstance(cv, pd.Series | np.ndarray | list) and len(cv) and all(map(is_scalar, cv)):
        return _named_folds(pd.Series(cv).convert_dtypes().astype(object), len(study.y))
    splits = _given_splits(study, cv)
    return Plan(splits, list(range(len(splits))), [0] * len(splits), f"{len(splits)}, as given")


def _own_folds(study: Study, count: int, repeats: int, seed: int) -> Plan:
    if count < 2:
        raise ValueError(f"cv={count} must be at least 2.")
    sizes = groups_per_class(study.y, study.units)
    unit = "distinct image" if study.groups is None else "patient"
    if sizes.min() < 2:
        raise ValueError(
            f'The class "{sizes.idxmin()}" has one {unit} (copies count as one), so it cannot '
            "be both learned and tested. Add data, or leave the class out."
        )
    seeds = [seed, *np.random.default_rng(seed).integers(1, 2**31, repeats - 1).tolist()]
    deals = [stratified_folds(study.y, study.units, count, one) for one in seeds]
    if len(deals[0]) < count:
        note = f"Used {len(deals[0])} folds, not {count}: "
        note += f'the class "{sizes.idxmin()}" has {sizes.min()} {unit}s.'
        study.notes.append(note)
        warnings.warn(note, stacklevel=5)
    splits = [split for deal in deals for split in deal]
    numbers = [repeat for repeat, deal in enumerate(deals) for _ in deal]
    again = f", repeated {repeats} times" * (repeats > 1)
    return Plan(splits, list(range(len(splits))), numbers, f"{len(deals[0])}, stratified{again}")


def _named_folds(values: pd.Series, length: int) -> Plan:
    """A column with a test split gives that one split. Any other gives a fold for each value."""
    column = "cv" if values.name is None else f"The column {values.name!r}"
    if len(values) != length:
        raise ValueError(f"{column} names the folds of {len(values)} rows, but X has {length}.")
    if empty := int((values.map(as_text) == "").sum()):
        raise ValueError(f"{column} is empty for {empty} images. Fill it in.")
    if (is_test := (values.map(split_of) == "test").to_numpy()).any():
        tests = {"test": is_test}
    else:
        tests = {name: (values == name).to_numpy(bool) for name in sorted(set(values.tolist()))}
    if any(test.all() for test in tests.values()):
        raise ValueError(f"{column} has one value, which leaves nothing to train on.")
    splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests.values()]
    source = "as given" if values.name is None else f"as given by the column {values.name}"
    return Plan(splits, list(tests), [0] * len(splits), f"{len(splits)}, {source}")


def _given_splits(study: Study, cv: Any) -> list[Split]:
    if hasattr(cv, "get_n_splits"):
        cv = cv.split(study.X, study.y, study.units if takes_groups(cv, "split") else None)
    elif not isinstance(cv, Iterable) or isinstance(cv, str):
        raise ValueError(
            f"cv={cv!r} must be a count, a splitter, a list of (train, test) pairs, or the name "
            'of each row\'s fold, such as data.frame["site"].'
        )
    rows, pairs = np.arange(len(study.y)), list(cv)
    if not pairs or not all(len(train) and len(test) for train, test in pairs):
        raise ValueError("cv must give at least one split, each with rows to train and to test.")
    return [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
