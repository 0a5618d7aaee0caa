"""The data of an evaluation, and its division into folds."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import _num_samples

from ..datasets import means_normal, means_tumor
from ..folds import (
    Split,
    check_labels,
    encode,
    groups_per_class,
    join,
    people,
    stratified_folds,
    takes_groups,
)
from ..io import GuessedPatient, Slice, images_in, object_array, patients_of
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
    patient_wise: bool
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, X: Any, y: Any, groups: Any, *, own_folds: bool = True, verbose: bool = False
    ) -> Self:
        """Find the units. Ids that may be one person's share a unit, if the folds are our own."""
        images = images_in(X)
        if images is not None and isinstance(X, list | tuple):
            X = object_array(images)
        y = check_labels(y, _num_samples(X))
        known = None if images is None else patients_of(images)
        groups = known if groups is None else np.asarray(groups)
        patients = None if groups is None else encode(groups, len(y))
        copies = _equal_rows(X) if images is None else find_duplicates(images, verbose=verbose)
        persons = people(groups) if own_folds and groups is not None else patients
        units = copies if persons is None else join(persons, copies)
        are_guessed = known is not None and np.array_equal(groups, known) and _has_guesses(images)
        study = cls(X, y, groups, images, copies, units, groups is not None and not are_guessed)
        study._describe(patients, persons)
        return study

    def _describe(self, patients: np.ndarray | None, persons: np.ndarray | None) -> None:
        if not self.patient_wise:
            cause = (
                "No patient ids were given"
                if patients is None
                else "Patient ids are missing, or only guessed from the files' names"
            )
            self.notes.append(
                f"{cause}, so these figures are not patient-wise: slices of one patient may be on "
                "both sides of a split, which inflates scores. A manifest can name the patients."
            )
        if patients is not None and persons is not None:
            if repeats := int(patients.max() - persons.max()):
                self.notes.append(
                    f"{repeats} patient ids differ from another only by a last letter or a visit. "
                    "They may be repeat scans, and share its fold."
                )
            if merged := int(persons.max() - self.units.max()):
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


def _has_guesses(images: list[Slice] | None) -> bool:
    return any(not s.patient or isinstance(s.patient, GuessedPatient) for s in images or ())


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
