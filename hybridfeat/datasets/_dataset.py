"""The ``Dataset`` container."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..io import Slice, object_array

Row = dict[str, Any]  # "image", and any of "label", "patient", "split" and other columns


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images with their labels and patients. ``dataset[indices]`` is a subset.

    Attributes
    ----------
    images : 1-D object array of Slice
    target : array of labels, or None
    groups : array of patient ids, or None
    frame : DataFrame
        One row per image: path, slice, patient, label, split and any other manifest columns.
    """

    images: np.ndarray
    target: np.ndarray | None
    groups: np.ndarray | None
    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Any) -> "Dataset":
        rows = np.atleast_1d(np.arange(len(self))[indices])
        target, groups = (None if v is None else v[rows] for v in (self.target, self.groups))
        return Dataset(
            self.images[rows], target, groups, self.frame.iloc[rows].reset_index(drop=True)
        )

    def __repr__(self) -> str:
        patients = "no patient ids" if self.groups is None else f"{len(set(self.groups))} patients"
        counts = self.frame["label"].value_counts().sort_index()
        labels = ", ".join(f"{count} {label}" for label, count in counts.items()) or "no labels"
        return f"Dataset({len(self)} images; {patients}; {labels})"


def from_rows(rows: Sequence[Row]) -> Dataset:
    """Assemble a data set. Labels and patients count only if every row has one."""
    images: list[Slice] = [row["image"] for row in rows]
    frame = pd.DataFrame([{k: v for k, v in row.items() if k != "image"} for row in rows])
    frame["path"] = [image.path for image in images]
    frame["slice"] = pd.array([image.index for image in images], "Int64")
    first = ["path", "slice", "patient", "label", "split"]
    frame = frame.reindex(columns=first + [column for column in frame if column not in first])
    target, groups = (
        np.array(frame[column].tolist()) if frame[column].notna().all() else None
        for column in ("label", "patient")
    )
    return Dataset(object_array(images), target, groups, frame)
