"""Folder trees: ``[split/][class/[patient/]]image``, with pictures, volumes or DICOM series."""

import os
import re
from collections import defaultdict

from ..io._dicom import find_series
from ..io._files import kind_of, stem_of
from ._dataset import Row
from ._names import means_normal, means_tumor, some, split_of
from ._rows import Reader

_MASK_SUFFIX = re.compile(r"(?i)[_-](mask|seg)$")
_MASK_FOLDERS = {"mask", "masks", "labels", "labelstr", "segmentations"}

Place = tuple[str, ...]  # the folders between the root and a file


def folder_rows(root: str, files: list[str], reader: Reader) -> list[Row]:
    """Read splits, classes and patients off the folders above each image."""
    kinds = {file: kind_of(file) for file in files}
    places: dict[Place, list[Row]] = defaultdict(list)

    def place(file: str) -> list[Row]:
        return places[tuple(file[len(root) :].strip(os.sep).split(os.sep)[:-1])]

    for file, mask in _pair_masks([f for f in files if kinds[f] in ("picture", "nifti", "itk")]):
        images = reader.slices((file,), mask, reader.channel())
        place(file).extend({"image": image} for image in images)
    for series in reader.wanted(find_series(file for file in files if kinds[file] == "dicom")):
        place(series.files[0]).extend(reader.series_rows(series))
    if not places:
        return []
    if masks := sorted({name for p in places for name in p if name.lower() in _MASK_FOLDERS}):
        raise ValueError(
            f"{root} keeps masks in a folder of their own ({some(masks)}). List the images and "
            "their masks in a manifest, with the columns path, label, patient and mask."
        )
    rows = [row for rows in places.values() for row in rows]
    _describe(root, _below_splits(root, places))
    return rows


def _pair_masks(files: list[str]) -> list[tuple[str, str | None]]:
    stems = {file: os.path.join(os.path.dirname(file), stem_of(file)) for file in files}
    masks = {
        _MASK_SUFFIX.sub("", stem): f for f, stem in stems.items() if _MASK_SUFFIX.search(stem)
    }
    if orphans := sorted(masks[stem] for stem in masks.keys() - stems.values()):
        raise ValueError(
            f"No image has the name of the masks {some(orphans)}. A mask x_mask.png belongs "
            "beside x.png; a manifest can pair them otherwise."
        )
    return [(f, masks.get(stem)) for f, stem in stems.items() if not _MASK_SUFFIX.search(stem)]


def _is_class(name: str) -> bool:
    return means_normal(name) or means_tumor(name)


def _below_splits(root: str, places: dict[Place, list[Row]]) -> dict[Place, list[Row]]:
    """Skip the folders that wrap the whole download, and note the splits."""
    while len(tops := {place[:1] for place in places}) == 1 and all(len(p) > 1 for p in places):
        (top,) = tops.pop()
        if split_of(top) or _is_class(top):
            break
        places = {place[1:]: rows for place, rows in places.items()}
    if not any(place and split_of(place[0]) for place in places):
        return places
    if others := sorted(
        {p[0] if p else "loose images" for p in places if not (p and split_of(p[0]))}
    ):
        raise ValueError(
            f"{root} has split folders, and beside them {some(others)}. "
            "Move those away, or load one of the folders."
        )
    below: dict[Place, list[Row]] = defaultdict(list)
    for place, rows in places.items():
        for row in rows:
            row["split"] = split_of(place[0])
        below[place[1:]] += rows
    return below


def _describe(root: str, places: dict[Place, list[Row]]) -> None:
    """Give each row its label and its patient."""
    labelled = _has_classes(places)
    depths = {
        min(len(p), 2): rows[0]["image"].path
        for p, rows in places.items()
        if "series" not in rows[0]
    }
    if labelled and (len(depths) > 1 or () in places):
        examples = list(depths.values()) if len(depths) > 1 else [places[()][0]["image"].path]
        raise ValueError(
            f"The images of {root} lie at different depths ({some(examples)}). Put all of them in "
            "class/ or class/patient/ folders, or list them in a manifest."
        )
    classes = {place[0] for place in places if labelled}
    if len({name.lower() for name in classes}) < len(classes):
        raise ValueError(
            f"Class folders of {root} differ only in case: {some(sorted(classes), 20)}."
        )
    for place, rows in places.items():
        for row in rows:
            if labelled:
                row["label"] = place[0]
            if labelled and len(place) > 1:
                row.setdefault("patient", place[1])
            elif row["image"].index is not None:
                own_folder = place and not labelled
                row.setdefault(
                    "patient", place[0] if own_folder else _volume_owner(row["image"].path)
                )


def _volume_owner(path: str) -> str:
    """``p1_flair.nii`` and ``p1_t2.nii`` are one patient's."""
    return re.sub(r"(?i)[_-](flair|t[12][a-z]{0,2})$", "", stem_of(path))


def _has_classes(places: dict[Place, list[Row]]) -> bool:
    """The top folders are classes, unless each holds the volumes or series of one patient."""
    patients = defaultdict(set)
    for place, rows in places.items():
        for row in rows if place else ():
            image = row["image"]
            if _is_class(place[0]) or image.index is None:
                return True
            owner = place[1] if len(place) > 1 else _volume_owner(image.path)
            if "series" in row or owner != place[0]:
                patients[place[0]].add(row.get("patient", owner))
    return any(len(ids) > 1 for ids in patients.values())
