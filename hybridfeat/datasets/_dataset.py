"""The ``Dataset`` container."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..io import Scan, Slice, object_array, printable
from ._labels import map_labels
from ._tables import find_column

Row = dict[str, Any]  # This has "image", and any of "label", "split" and other columns.


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Images with their labels and patients. ``dataset[indices]`` is a subset.

    Printing it shows what ``load_dataset`` understood.

    Attributes
    ----------
    images : 1-D object array of Slice, or of Scan
    target : array of labels, or None
    groups : array of patient ids, or None
    frame : DataFrame
        One row per image: path, slice, patient, label, split and any other columns of the manifest
        or the table. With whole scans, the column ``image`` holds them.
    notes : tuple of str
        The layout, where patients and labels came from, the sequences, and what was left out.
    files : set of str
        The images, masks and tables that were found.
    left_out : dict
        For each reason that ``notes`` gives, all the patients or files that were left out for it.
    """

    images: np.ndarray
    target: np.ndarray | None
    groups: np.ndarray | None
    frame: pd.DataFrame
    notes: tuple[str, ...] = ()
    files: frozenset[str] = frozenset()
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Any) -> Dataset:
        rows = np.atleast_1d(np.arange(len(self))[indices])
        target, groups = (None if v is None else v[rows] for v in (self.target, self.groups))
        frame = self.frame.iloc[rows].reset_index(drop=True)
        return replace(self, images=self.images[rows], target=target, groups=groups, frame=frame)

    def inputs(self, clinical: Sequence[str] = ()) -> np.ndarray | pd.DataFrame:
        """Give ``X``: the images or, for a model with clinical columns, the frame.

        The columns get the model's spelling, whichever letter case this data has them in.
        """
        if not clinical:
            return self.images
        own = {
            name: self.frame[find_column(list(self.frame), name, "The data")] for name in clinical
        }
        return self.frame.assign(**own, image=self.images)

    def relabel(self, mapping: Mapping[Any, Any]) -> Dataset:
        """Rename or merge classes, as in ``{"1": "other", "3": "other"}``. None leaves one out."""
        if self.target is None:
            raise ValueError("The data has no labels to map.")
        rows, target = map_labels(self.target, mapping)
        kept = self[rows]
        changes = ", ".join(
            f"{old} to {'nothing' if new is None else new}" for old, new in mapping.items()
        )
        notes = (*self.notes, f"Labels mapped: {changes}.")
        return replace(kept, target=target, frame=kept.frame.assign(label=target), notes=notes)

    @property
    def summary(self) -> str:
        """The numbers of images, patients and labels, in one line."""
        patients = "no patient ids" if self.groups is None else f"{len(set(self.groups))} patients"
        counts = self.frame["label"].value_counts().sort_index()
        names = [name if name[:1].isalpha() else f'"{name}"' for name in map(str, counts.index)]
        labels = ", ".join(map("{} {}".format, counts, names, strict=True)) or "no labels"
        rows = "scans" if "image" in self.frame else "images"
        return f"Dataset({len(self)} {rows}; {patients}; {labels})"

    def __repr__(self) -> str:
        return "\n  ".join([self.summary, *self.notes])


def describe_rows(images: Sequence[Slice | Scan]) -> pd.DataFrame:
    """Give the columns path, slice and patient, with which every table of images begins."""
    return pd.DataFrame(
        {
            "path": [printable(image.path) for image in images],
            "slice": pd.array([getattr(image, "index", None) for image in images], "Int64"),
            "patient": [printable(image.patient) for image in images],
        }
    )


def from_rows(rows: Sequence[Row], notes: Sequence[str] = (), files: Iterable[str] = ()) -> Dataset:
    """Assemble a data set. Labels and patients count only if every row has one."""
    images = [row["image"] for row in rows]
    about = describe_rows(images)
    cells = pd.DataFrame(
        [{k: printable(v) for k, v in row.items() if k not in ("image", *about)} for row in rows]
    )
    first = ["label", "split"]
    frame = about.join(cells.reindex(columns=[*first, *(c for c in cells if c not in first)]))
    if isinstance(images[0], Scan):
        frame["image"] = object_array(images)
    target, groups = (
        np.array(frame[column].tolist()) if frame[column].notna().all() else None
        for column in ("label", "patient")
    )
    return Dataset(
        object_array(images), target, groups, frame, tuple(map(printable, notes)), frozenset(files)
    )
