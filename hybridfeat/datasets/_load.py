"""``load_dataset`` finds the layout's reader, and accounts for every file."""

import logging
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..io import (
    GuessedPatient,
    PathLike,
    absolute,
    check_plane,
    companions,
    first_few,
    kind_of,
    list_files,
    object_array,
    standard_name,
    unchecked,
)
from ._dataset import Dataset, from_rows
from ._found import Found, Request
from ._layouts import find_layout
from ._patient_table import add_table, label_by_column
from ._rows import slice_rows
from ._scan_rows import scan_rows
from ._select import MissingSequence, select

# These describe a data set, or accompany its images.
_CLUTTER = re.compile(
    r"(?i).*\.(txt|md|rst|json|xml|ya?ml|html?|pdf|log|bval|bvec|py|ipynb|m|sh|ini|cff)"
    "|readme|licen[sc]e|changes|version"
)


def load_dataset(
    path: PathLike,
    *,
    modality: str | int | Sequence[str | int] | None = None,
    plane: str = "axial",
    min_tumor_area: int = 1,
    labels: bool = True,
    unit: str = "slice",
    table: PathLike | pd.DataFrame | None = None,
    label: str | None = None,
) -> Dataset:
    """List the slices or scans of a download or a manifest, with their labels, patients and masks.

    Print the result to see what was understood, and what was left out.

    Parameters
    ----------
    path : path-like
        A manifest, a folder that holds ``manifest.csv``, a public download, a BIDS or nnU-Net
        folder, a DICOM tree, class folders, a folder with no labels, or one image or volume.
    modality : str, int or list, optional
        The sequence: "flair", "t2", "t1c", "t1" or any other word in the files' names; a DICOM
        series description; or the number of a channel. With a list, each slice has all of them.
        Where examinations have several sequences, the default is FLAIR if they have it. A whole
        scan has all its sequences by default, and is kept if it lacks some.
    plane : {"axial", "coronal", "sagittal"}
        How volumes are cut.
    min_tumor_area : int
        Where masks give the labels, the fewest mask pixels that make a slice "tumor".
        By default any tumour counts.
    labels : bool
        False only lists the images, for prediction: folders may lie in any way, and a manifest
        needs only its column ``path``.
    unit : {"slice", "scan"}
        What a row is: a ``Slice``, or a whole ``Scan``.
    table : path-like or DataFrame, optional
        A CSV, TSV or Excel file with a row for each patient. Its ids are matched to the names of
        the scans, and its columns join ``frame``.
    label : str, optional
        The column that gives the labels, as text. Without ``table``, it is a column that the data
        brings: one of the manifest or of BIDS' ``participants.tsv``, or BraTS' ``grade``.

    Examples
    --------
    >>> data = load_dataset("BraTS2018", modality=["flair", "t2"])  # doctest: +SKIP
    >>> data.images[0].sequences, data.target[0]  # doctest: +SKIP
    (('flair', 't2'), 'normal')
    >>> data = load_dataset("mri", unit="scan", table="t.xlsx", label="IDH")  # doctest: +SKIP
    """
    if not isinstance(min_tumor_area, Integral) or min_tumor_area < 1:
        raise ValueError(f"min_tumor_area={min_tumor_area!r} must be 1 or more pixels.")
    _check_label_arguments(labels, unit, label)
    request = Request(
        *_listing(path),
        _sequences(modality),
        plane,
        min_tumor_area,
        labels=bool(labels) and label is None,
        whole_scans=unit == "scan",
        table=table,
        label=label,
        columns=() if label is None else (label,),
    )
    data = _read(request, absolute(path))
    if not labels:
        return replace(data, target=None)
    if data.target is None and data.frame["label"].notna().any():
        unlabelled = data.frame[data.frame["label"].isna()]
        lacking = list(unlabelled["patient"].fillna(unlabelled["path"]).unique())
        warnings.warn(
            f"The data set has no target, because masks are missing for {first_few(lacking)}. "
            "Its frame has the labels that are known; load those cases alone to train on them.",
            stacklevel=2,
        )
    return data


def _check_label_arguments(labels: Any, unit: str, label: Any) -> None:
    if unit not in ("slice", "scan"):
        raise ValueError(f'unit={unit!r} must be "slice" or "scan".')
    if not isinstance(labels, Integral | np.bool_):
        raise ValueError(
            "labels must be True or False. To read the labels from a spreadsheet, pass "
            'table="clinical.csv", label="its column" and unit="scan".'
        )
    if label is not None and not (isinstance(label, str) and labels):
        raise ValueError("label must be the name of one column, and does not go with labels=False.")
    if label is not None and label.lower().endswith((".csv", ".tsv", ".xlsx")):
        raise ValueError(f"label names a column. Give {label} as the table, and a column as label.")


def load_for_model(
    paths: Sequence[PathLike],
    sequences: Sequence[str],
    plane: str,
    *,
    insist: bool = False,
    whole_scans: bool = False,
    table: PathLike | None = None,
    columns: Sequence[str] = (),
) -> Dataset:
    """List the images of several paths, each once, in the sequences that a model was trained on.

    An image that does not name its sequence is taken as it is. One that names another is refused,
    unless it is a file that was given outright. With ``insist``, the sequences must be there.
    Whole scans keep their masks. Each must have a row in ``table``, which must have ``columns``.
    """
    listings = [(*_listing(path), absolute(path)) for path in paths]
    if len(sequences) > 1 or whole_scans:
        listings = _join_loose_files(listings)
    parts = []
    for root, files, path in listings:
        request = Request(root, files, _sequences(sequences), plane, 1, False, not insist)
        request = replace(request, whole_scans=whole_scans, table=table, columns=tuple(columns))
        try:
            parts.append(_read(request, path))
        except MissingSequence as error:
            if insist:
                raise
            message = f"The model was trained on {', '.join(sequences)}, but {error}"
            if os.path.isdir(path) or len(sequences) > 1:
                raise ValueError(
                    f"{message} To predict it all the same, give --modality."
                ) from None
            warnings.warn(message, stacklevel=2)
            part = _read(replace(request, sequences=()), path)
            parts.append(replace(part, images=unchecked(part.images)))
    images = [image if whole_scans else image.without_mask() for p in parts for image in p.images]
    data = Dataset(
        object_array(images),
        None,
        None,
        pd.concat([part.frame for part in parts], ignore_index=True),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        frozenset().union(*(part.files for part in parts)),
    )
    return data[~pd.Series(data.images).duplicated().to_numpy()]


def _join_loose_files(
    listings: list[tuple[str, list[str], str]],
) -> list[tuple[str, list[str], str]]:
    """Read the files of one folder together, since each may be one sequence of a scan."""
    loose, others = defaultdict(list), []
    for root, files, path in listings:
        if os.path.isfile(path) and kind_of(path) in ("nibabel", "itk", "picture"):
            loose[root].append(path)
        else:
            others.append((root, files, path))
    return [*((root, files, root) for root, files in loose.items()), *others]


def _listing(path: PathLike) -> tuple[str, list[str]]:
    """Give the root folder, and the files to read."""
    if not os.path.exists(path := absolute(path)):
        raise FileNotFoundError(f"{path} does not exist. Name a data folder or a manifest.")
    return (path, list_files(path)) if os.path.isdir(path) else (os.path.dirname(path), [path])


def _sequences(modality: Any) -> tuple[str, ...]:
    if modality is None:
        return ()
    names = tuple(map(str, [modality] if isinstance(modality, str | Integral) else modality))
    if len(set(map(standard_name, names))) < len(names) or not all(map(str.strip, names)):
        raise ValueError(f"modality={modality!r} must name each sequence once.")
    return names


def _read(request: Request, path: str) -> Dataset:
    """Give the rows, with notes on what was understood and the files that were found."""
    check_plane(request.plane)
    found = find_layout(request, path)
    if not found.exams:
        raise ValueError(_nothing_found(request, found, path))
    if request.table is not None:
        add_table(found, request)
    label_column = request.label and label_by_column(found, request.label)
    samples = select(found, request)
    files = _account_for_files(found, request)
    rows = (scan_rows if request.whole_scans else slice_rows)(samples, found, request)
    if not rows:
        raise ValueError(f"All slices in {path} are blank.")
    patients = [row["image"].patient for row in rows]
    if None in patients:
        found.patients_from = "nowhere"
    elif any(isinstance(patient, GuessedPatient) for patient in patients):
        found.patients_from = "a guess at the files' names, which may miss repeat scans"
    labels = f" Labels from {found.labels_from}." if request.labels or request.label else ""
    notes = [f"Read as {found.layout}. Patients from {found.patients_from}.{labels}", *found.notes]
    logging.getLogger("hybridfeat").info(" ".join(notes))
    data = replace(from_rows(rows, notes, files), left_out=found.left_out)
    if label_column:
        data.frame.attrs["label_column"] = label_column  # A model must not take it as an input.
    return data


def _account_for_files(found: Found, request: Request) -> set[str]:
    """Name each file that is no image, mask, known table or clutter. Give those that hold data."""
    used = {file for exam in found.exams for file in exam.files} | found.set_aside
    used |= {other for file in used for other in companions(file)} | set(found.tables)
    rest = defaultdict(list)
    for file in request.files:
        if file not in used and not _CLUTTER.fullmatch(os.path.basename(file)):
            rest[kind_of(file)].append(os.path.relpath(file, request.root))
    found.leave_out("tables that were not read", rest.pop("table", []), warn=False)
    found.leave_out("files in no known format, or archives to unpack", rest.pop(None, []))
    images = [file for files in rest.values() for file in files]
    found.leave_out(f"files that are not part of {found.layout}", images)
    return used | {os.path.join(request.root, file) for file in images}


def _nothing_found(request: Request, found: Found, path: str) -> str:
    endings = Counter(os.path.splitext(file)[1] or "no ending" for file in request.files)
    there = first_few([f"{count} x {ending}" for ending, count in endings.most_common()])
    return (
        f"No images in {path}; found {there or 'nothing to read'}. {' '.join(found.notes)} "
        "Accepted: a manifest (path, label), BraTS, TCIA LGG (kaggle_3m), figshare .mat files, "
        "BIDS, nnU-Net, DICOM trees, and pictures or volumes, loose or in class folders. "
        "Unpack archives first."
    )
