"""The data of an evaluation, and its division into folds."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import _num_samples

from ..datasets import means_normal
from ..folds import (
    check_labels,
    encode,
    join,
    people,
)
from ..io import GuessedPatient, Scan, images_in, object_array, patients_of
from ._duplicates import find_duplicates

_WIDE = 16  # in a table of this many columns, equal rows are copies and not coincidences


@dataclass
class Study:
    """Rows with their labels, and ``units``: the groups that share a patient or a copy."""

    X: Any
    y: np.ndarray
    groups: np.ndarray | None
    images: list[Any] | None  # These are slices or whole scans.
    copies: np.ndarray
    units: np.ndarray
    patient_wise: bool
    notes: list[str] = field(default_factory=list)
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)  # This tells about the patients.
    by: tuple[str, ...] = ()  # These columns of the frame divide the rows into subgroups.

    @property
    def has_scans(self) -> bool:
        return self.images is not None and isinstance(self.images[0], Scan)

    @property
    def unit(self) -> str:
        """What one row is: a "patient", a "scan", a "slice", or just a "row" of numbers."""
        is_slice = self.images is not None and not self.has_scans
        if self.patient_wise and not is_slice and self._has_one_row_each():
            return "patient"
        return "scan" if self.has_scans else "slice" if is_slice else "row"

    def _has_one_row_each(self) -> bool:
        return self.groups is not None and pd.Index(self.groups).is_unique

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
        if isinstance(X, pd.DataFrame):
            study.frame = X.reset_index(drop=True)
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
            mixed = len(set(patients[normal]) & set(patients[~normal]))
            if mixed and not self.has_scans:
                self.notes.append(
                    f'For {mixed} patients, "{self.y[normal][0]}" means the tumour-free slices of '
                    "someone with a tumour. The figures show how well slices with tumour are "
                    "found, not how well patients are told from healthy people."
                )
        if extra := len(self.copies) - len(set(self.copies)):
            self.notes.append(
                f"{extra} images are copies of others. Each is grouped with its original."
            )


def _has_guesses(images: list[Any] | None) -> bool:
    return any(not s.patient or isinstance(s.patient, GuessedPatient) for s in images or ())


def _equal_rows(X: Any) -> np.ndarray:
    alone = np.arange(_num_samples(X))
    if (table := np.asarray(X)).ndim != 2 or table.shape[1] < _WIDE:
        return alone
    rows = pd.util.hash_pandas_object(pd.DataFrame(table), index=False)
    return pd.factorize(rows)[0]
