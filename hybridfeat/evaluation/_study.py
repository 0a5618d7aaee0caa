"""The data of an evaluation, and its division into folds."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import _num_samples

from .._routing import takes_groups
from .._splits import Split, check_labels, encode, groups_per_class, join, stratified_folds
from ..datasets._names import means_normal, means_tumor
from ..io import Slice, as_slices, is_images, object_array
from ._duplicates import find_duplicates

_WIDE = 16  # in a table of this many columns, equal rows are copies and not coincidences


@dataclass
class Study:
    """Rows with their labels, and ``units``: the groups that share a patient or a copy."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    images: list[Slice] | None
    copies: np.ndarray
    units: np.ndarray
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, X: Any, y: Any, groups: Any, *, verbose: bool = False) -> Self:
        images = _images_in(X)
        if images is not None and isinstance(X, list | tuple):
            X = object_array(images)
        y = check_labels(y, _num_samples(X))
        patients = None if groups is None else encode(groups, len(y))
        copies = _equal_rows(X) if images is None else find_duplicates(images, verbose=verbose)
        units = copies if patients is None else join(patients, copies)
        study = cls(X, y, None if groups is None else np.asarray(groups), images, copies, units)
        study._describe(patients)
        return study

    def _describe(self, patients: np.ndarray | None) -> None:
        if patients is None:
            self.notes.append(
                "No patient ids were given, so these figures are not patient-wise: slices of one "
                "patient may be on both sides of a split, which inflates scores."
            )
        else:
            if merged := int(patients.max() - self.units.max()):
                self.notes.append(
                    f"{merged} patients share an image with another, and are grouped with them."
                )
            normal = np.isin(self.y, [label for label in np.unique(self.y) if means_normal(label)])
            if mixed := len(set(patients[normal]) & set(patients[~normal])):
                self.notes.append(
                    f'For {mixed} patients, "{self.y[normal][0]}" means the tumour-free slices of '
                    "someone with a tumour. The figures show how well slices with tumour are "
                    "found, not how well patients are told from healthy people."
                )
        if extra := len(self.copies) - len(set(self.copies)):
            self.notes.append(
                f"{extra} images are copies of others. Each is grouped with its original."
            )

    def splits(self, cv: Any, seed: int) -> list[Split]:
        """Make folds from a count, or check the user's."""
        if len(classes := np.unique(self.y)) < 2:
            raise ValueError(
                f"All images have the label {classes.tolist()[0]!r}; two classes are needed."
            )
        if isinstance(cv, Integral):
            return self._own_splits(int(cv), seed)
        if hasattr(cv, "get_n_splits"):
            cv = cv.split(self.X, self.y, self.units if takes_groups(cv, "split") else None)
        elif not isinstance(cv, Iterable) or isinstance(cv, str):
            raise ValueError(
                f"cv={cv!r} must be a count, a splitter or a list of (train, test) pairs."
            )
        rows = np.arange(len(self.y))
        splits = [
            (rows[np.asarray(train)], rows[np.asarray(test)]) if len(train) and len(test) else None
            for train, test in cv
        ]
        if not splits or None in splits:
            raise ValueError(
                "cv must give at least one split, each with rows to train and to test."
            )
        return [split for split in splits if split]

    def _own_splits(self, count: int, seed: int) -> list[Split]:
        if count < 2:
            raise ValueError(f"cv={count} must be at least 2.")
        sizes = groups_per_class(self.y, self.units)
        unit = "distinct image" if self.groups is None else "patient"
        if sizes.min() < 2:
            raise ValueError(
                f'The class "{sizes.idxmin()}" has one {unit} (copies count as one), so it cannot '
                "be both learned and tested. Add data, or leave the class out."
            )
        splits = stratified_folds(self.y, self.units, count, seed)
        if len(splits) < count:
            note = f"Used {len(splits)} folds, not {count}: "
            note += f'the class "{sizes.idxmin()}" has {sizes.min()} {unit}s.'
            self.notes.append(note)
            warnings.warn(note, stacklevel=4)
        return splits


def _images_in(X: Any) -> list[Slice] | None:
    """Give the images of ``X``, or of the first image column of a wider table."""
    if (
        isinstance(X, str)
        or (not hasattr(X, "shape") and not isinstance(X, list | tuple))
        or is_images(X)
    ):
        return as_slices(X)
    if isinstance(X, pd.DataFrame) or (isinstance(X, np.ndarray) and X.dtype == object):
        columns = (column for _, column in pd.DataFrame(X).select_dtypes(exclude="number").items())
        return next((as_slices(column) for column in columns if is_images(column)), None)
    return None


def _equal_rows(X: Any) -> np.ndarray:
    alone = np.arange(_num_samples(X))
    if (table := np.asarray(X)).ndim != 2 or table.shape[1] < _WIDE:
        return alone
    rows = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
    return pd.factorize(rows)[0]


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
