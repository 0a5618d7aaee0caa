"""Examinations become rows, whichever layout listed them."""

import os
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from ..io import (
    PictureStack,
    Scan,
    Series,
    Slice,
    Volume,
    VolumeMask,
    kind_of,
    open_mask,
    sections,
    stem_of,
    without_sequence,
)
from ._dataset import Row
from ._found import BY_MASK, Exam, Found, Request
from ._names import NORMAL, TUMOR
from ._select import Chosen

_TCGA_FOLDER = re.compile(r"TCGA_[A-Z0-9]{2}_[A-Z0-9]{4}(_[0-9]+)?")


def slice_rows(samples: list[tuple[Exam, Chosen]], found: Found, request: Request) -> list[Row]:
    """Give a row for each slice of each sample."""
    tasks = (delayed(_rows_of)(exam, chosen, found, request) for exam, chosen in samples)
    # Threads pay where volumes are decompressed, and only cost where pictures are listed.
    threads = 1 if all(exam.is_picture for exam, _ in samples) else -1
    rows = [row for rows in Parallel(threads, backend="threading")(tasks) for row in rows]
    if found.needs_two_classes and len({row.get("label") for row in rows}) < 2:
        found.labels_from, rows = "nowhere", [row | {"label": None} for row in rows]
    _stack_tcga_pictures(rows)
    return rows


def _rows_of(exam: Exam, chosen: Chosen, found: Found, request: Request) -> list[Row]:
    images = slices_of(exam, chosen, request.plane)
    if exam.only_slice and images[0].index is not None:
        images = [image for image in images if str(image.index) == exam.only_slice]
        if not images:
            raise ValueError(f"{exam.path} has no slice {exam.only_slice}. They count from 0.")
    if found.drops_blank_slices and (scan := images[0].scan):
        stacks = (sections(volume.voxels(), images[0].plane) for volume in scan.aligned.values())
        shows = np.any([stack.max((1, 2)) > stack.min((1, 2)) for stack in stacks], axis=0)
        images = [image for image in images if shows[scan.position_of(image)]]
    columns = columns_of(exam, chosen)
    if found.labels_from == BY_MASK and request.labels:
        return [columns | label_by_mask(image, request.min_tumor_area) for image in images]
    return [columns | {"image": image} for image in images]


def columns_of(exam: Exam, chosen: Chosen) -> Row:
    """Give an examination's columns, with those of its first DICOM series."""
    if not isinstance(series := next(iter(chosen.values())).image, Series):
        return exam.columns
    about = series.about
    return {
        "study": about.study,
        "series": about.uid,
        "description": about.description,
    } | exam.columns


def label_by_mask(image: Slice, min_tumor_area: int) -> Row:
    """Label an image by the area of its mask, if it has one."""
    if image.mask_source is None:
        return {"image": image}
    area = int(image.mask_source.as_mask().sum())
    return {
        "image": image,
        "label": TUMOR if area >= min_tumor_area else NORMAL,
        "tumor_area": area,
    }


def slices_of(exam: Exam, chosen: Chosen, plane: str) -> list[Slice]:
    """Give an examination's picture, or the slices of its volumes."""
    images: list[Any] = [candidate.image for candidate in chosen.values()]
    patient, mask = exam.columns.get("patient"), exam.mask
    if all(isinstance(image, Slice) for image in images):
        first, *others = (replace(s, sequence=name) for name, s in zip(chosen, images, strict=True))
        mask = mask or (first.source if kind_of(first.source) == "mat" else None)
        drawn = Slice(mask) if mask else None
        return [replace(first, others=tuple(others), mask_source=drawn, patient=patient)]
    if _is_picture(mask):
        slices = scan_of_volumes(replace(exam, mask=None), chosen).slices(plane)
        if len(slices) == 1 or exam.only_slice:
            return [image.with_mask(str(mask)) for image in slices]
    return scan_of_volumes(exam, chosen).slices(plane)


def _is_picture(mask: Any) -> bool:
    return isinstance(mask, str) and not os.path.isdir(mask) and kind_of(mask) == "picture"


def scan_of_volumes(exam: Exam, chosen: Chosen) -> Scan:
    """Give an examination's chosen volumes as a scan, with its mask and its patient."""
    volumes: list[Any] = [candidate.image for candidate in chosen.values()]
    if not all(isinstance(volume, Volume) for volume in volumes):
        raise ValueError(f"The sequences of {exam.name} mix pictures and volumes.")
    if _is_picture(mask := exam.mask):
        raise ValueError(f"The mask {mask} is one picture, but {exam.path} is a volume.")
    drawing = open_mask(mask) if isinstance(mask, str) else mask
    drawn = VolumeMask(drawing, volumes[0].grid, exam.ignored_label) if drawing else None
    return Scan(tuple(chosen), tuple(volumes), drawn, exam.columns.get("patient"))


def _stack_tcga_pictures(rows: list[Row]) -> None:
    """Make a scan of the numbered pictures in each folder that is named as TCIA's LGG are."""
    folders: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if isinstance(path := row["image"].source, str):
            folder = os.path.basename(os.path.dirname(path))
            if _TCGA_FOLDER.fullmatch(folder) and _number_of(row) is not None:
                folders[folder].append(row)
    for folder, pictures in folders.items():
        if ordered := in_numeric_order(pictures):
            scan = scan_of_pictures([row["image"] for row in ordered], folder)
            for row in ordered:
                row["image"] = replace(row["image"], scan=scan, patient=scan.patient)


def _number_of(picture: Row) -> int | None:
    number = re.search("[0-9]+$", without_sequence(stem_of(picture["image"].source)))
    return int(number[0]) if number else None


def in_numeric_order(pictures: list[Row]) -> list[Row] | None:
    """Sort pictures by the numbers that end their names. Give None unless each has its own."""
    by_number = {number: row for row in pictures if (number := _number_of(row)) is not None}
    is_stack = len(by_number) == len(pictures) > 1
    return [by_number[number] for number in sorted(by_number)] if is_stack else None


def scan_of_pictures(pictures: list[Slice], folder: str) -> Scan:
    """Stack a folder's pictures, and their masks if each has one."""
    stacks = tuple(
        PictureStack(tuple(image.source for image in images), images[0].channel)
        for images in zip(*(picture.by_sequence() for picture in pictures), strict=True)
    )
    masks = tuple(picture.mask_source.source for picture in pictures if picture.mask_source)
    drawing = PictureStack(masks, are_masks=True) if len(masks) == len(pictures) else None
    mask = VolumeMask(drawing, stacks[0].grid) if drawing else None
    return Scan(pictures[0].sequences, stacks, mask, pictures[0].patient or folder)
