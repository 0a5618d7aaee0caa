"""Examinations become rows of whole scans."""

import os
from collections import defaultdict

from ..io import Scan, first_few
from ._dataset import Row
from ._found import BY_MASK, Exam, Found, Request
from ._names import NORMAL, TUMOR
from ._rows import columns_of, in_numeric_order, scan_of_pictures, scan_of_volumes, slices_of
from ._select import Chosen


def scan_rows(samples: list[tuple[Exam, Chosen]], found: Found, request: Request) -> list[Row]:
    """Give a row for each scan. The numbered pictures in a patient's own folder are one scan."""
    rows, folders = [], defaultdict(list)
    for exam, chosen in samples:
        if exam.only_slice:
            raise ValueError(_no_scans(f"The manifest lists single slices of {exam.path}"))
        if exam.is_picture:
            image = slices_of(exam, chosen, request.plane)[0]
            folders[os.path.dirname(exam.path)].append(exam.columns | {"image": image})
        else:
            rows.append(columns_of(exam, chosen) | {"image": scan_of_volumes(exam, chosen)})
    rows += [_stack(folder, pictures, request) for folder, pictures in folders.items()]
    if found.labels_from == BY_MASK and request.labels:
        rows = [row | {"label": _label_by_mask(row["image"], request)} for row in rows]
        if len({row["label"] for row in rows} - {None}) < 2:
            found.labels_from, rows = "nowhere", [row | {"label": None} for row in rows]
    return rows


def _label_by_mask(scan: Scan, request: Request) -> str | None:
    if scan.mask_volume is None:
        return None
    return TUMOR if scan.mask_volume.voxels().sum() >= request.min_tumor_area else NORMAL


def _stack(folder: str, pictures: list[Row], request: Request) -> Row:
    ordered = in_numeric_order(pictures)
    patients = {row["image"].patient for row in pictures}
    is_in_classes = patients == {None} and any("label" in row for row in pictures)
    if ordered is None or len(patients) > 1 or is_in_classes:
        raise ValueError(
            _no_scans(f"The pictures in {folder} are not one patient's numbered slices")
        )
    if len({row["image"].sequences for row in ordered}) > 1:
        raise ValueError(f"The pictures in {folder} differ in their sequences. Give a modality.")
    labels = sorted({str(row.get("label")) for row in ordered})
    if len(labels) > 1 and request.labels:
        raise ValueError(
            f"The slices in {folder} have different labels ({first_few(labels)}), so the scan has "
            "none. Give a table with a label for each patient, or use a slice recipe."
        )
    # What differs from slice to slice says nothing about the scan.
    table = {
        name: {str(row.get(name)) for row in ordered} for name in ordered[0] if name != "image"
    }
    shared = {name: ordered[0][name] for name, values in table.items() if len(values) == 1}
    scan = scan_of_pictures([row["image"] for row in ordered], os.path.basename(folder))
    return shared | {"image": scan}


def _no_scans(cause: str) -> str:
    return (
        f'{cause}, so there are no whole scans. Use a slice recipe such as lesion (unit="slice").'
    )
