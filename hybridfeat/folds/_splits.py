"""Labels, groups, and folds that respect them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, StratifiedKFold
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ..datasets import MAX_CLASSES, means_normal, means_tumor, same_person
from ..io import Scan, Slice, patients_of

Split = tuple[np.ndarray, np.ndarray]

# From here on, scikit-learn's search for the best fold for each group takes many seconds.
_MANY_GROUPS = 5000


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
    check_class_count(len(set(labels)))
    return labels


def check_class_count(count: int) -> None:
    """Refuse so many classes that their pairs would fill the memory."""
    if count > MAX_CLASSES:
        raise ValueError(
            f"y has {count} classes, which is past the limit of {MAX_CLASSES}. Check that it "
            "holds labels, and not patient ids."
        )


def positive_class(classes: np.ndarray, chosen: Any) -> int | None:
    """Give the number of the positive class among two: the chosen one, or else the tumour one."""
    labels = classes.tolist()
    if chosen is not None:
        if len(labels) != 2 or chosen not in labels:
            raise ValueError(f"pos_label={chosen!r} must be one of two classes; they are {labels}.")
        return labels.index(chosen)
    if len(labels) != 2:
        return None
    return max((1, 0), key=lambda i: (not means_normal(labels[i]), means_tumor(labels[i])))


def people(patients: Any) -> np.ndarray:
    """Number patient ids from 0. Ids that differ only by a visit or a last letter share one."""
    numbers, ids = pd.factorize(np.asarray(patients), sort=True)
    names = [same_person(name) if isinstance(name, str) else name for name in ids]
    return pd.factorize(np.array(names, object))[0][numbers]


def groups_or_patients(groups: Any, images: Sequence[Slice | Scan]) -> Any:
    """Give the groups that were passed, or else the patients whom the images know."""
    if groups is None and (patients := patients_of(images)) is not None:
        return people(patients)
    return groups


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
    cannot be held out, and trains in every fold. With no seed, or the seed 0, the folds are
    scikit-learn's best balanced ones. Those hardly depend on chance, so other seeds deal anew.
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
    elif seed or units.max() >= _MANY_GROUPS:
        parts = PredefinedSplit(_deal(y[free], units[free], count, seed or 0)).split()
    else:
        parts = StratifiedGroupKFold(count, **shuffling).split(free, y[free], units[free])
    return [(np.setdiff1d(np.arange(len(y)), free[t]), free[t]) for _, t in parts if len(t)]


def _deal(y: np.ndarray, units: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Give each row's fold. Groups are shuffled, sorted by rarest class, and dealt in turn."""
    _, unit = np.unique(units, return_inverse=True)
    rarity = groups_per_class(y, unit).rank(method="first")
    rarest = pd.Series(y).map(rarity).groupby(unit).min().to_numpy()
    order = np.random.default_rng(seed).permutation(len(rarest))
    turn = np.argsort(order[np.argsort(rarest[order], kind="stable")])
    return turn[unit] % count


def validation_split(y: np.ndarray, groups: Any, count: int, seed: int) -> Split:
    """Hold out about one in ``count`` of each class's groups, and none of under four."""
    folds, rows = stratified_folds(y, groups, count, seed), np.arange(len(y))
    held = folds[0][1] if folds else rows[:0]
    if 0 < len(folds) < count:  # a rare class made the folds large
        units = rows if groups is None else encode(groups, len(y))
        sizes, kept = groups_per_class(y, units), []
        for label, size in sizes[sizes >= 4].items():
            kept += list(pd.unique(units[held[y[held] == label]])[: max(1, round(size / count))])
        held = held[np.isin(units[held], kept)]
    return np.setdiff1d(rows, held), held


def stratified_sample(y: np.ndarray, count: int, least: int = 100) -> np.ndarray:
    """Choose at most ``count`` rows: ``least`` of each class first, then in proportion."""
    order = np.random.default_rng(0).permutation(len(y))
    rank = np.empty(len(y))
    for label in np.unique(y):
        members = order[y[order] == label]
        place = np.arange(len(members))
        rank[members] = np.where(place < least, place - least, place / len(members))
    return np.sort(np.argsort(rank)[:count])
