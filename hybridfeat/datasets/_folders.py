"""Folder trees: ``[split/][class/[patient/]]image``, with pictures, volumes or DICOM series."""

import os
import re
import warnings
from collections import defaultdict
from dataclasses import replace

from ..io._dicom import find_series
from ..io._files import kind_of, stem_of
from ._dataset import Row
from ._names import means_normal, means_tumor, some, split_of
from ._rows import Reader, owner_and_sequence, sequence_name

_MASK = re.compile(r"(?i)(?:^|[_-])(?:mask|seg)$")
_BIDS = re.compile(r"sub-\w+")
_MASK_FOLDERS = {"mask", "masks", "labels", "labelstr", "segmentations"}

Place = tuple[str, ...]  # the folders between the root and a file
Places = dict[Place, list[Row]]


def place_of(file: str, root: str) -> Place:
    return tuple(file[len(root) :].strip(os.sep).split(os.sep)[:-1])


def folder_rows(root: str, files: list[str], reader: Reader) -> list[Row]:
    """Read splits, classes and patients off the folders above each image."""
    places: Places = defaultdict(list)

    def place(file: str) -> list[Row]:
        return places[place_of(file, root)]

    kinds = {file: kind_of(file) for file in files}
    masks = _pair_masks([file for file in files if kinds[file] not in (None, "mat")])
    plain, channel = _choose([file for file in masks if kinds[file] != "dicom"], reader)
    for file in plain:
        place(file).extend(
            {"image": image} for image in reader.slices((file,), masks[file], channel)
        )
    others = [
        file for file in files if not kinds[file] or (kinds[file] == "dicom" and file in masks)
    ]
    for series in reader.wanted(find_series(others)):
        whole = len({masks[file] for file in series.files}) == 1  # or else each file has its mask
        for part in [series.files] if whole else [(file,) for file in series.files]:
            place(part[0]).extend(reader.series_rows(replace(series, files=part), masks[part[0]]))
    if not places:
        return []
    if apart := sorted({name for p in places for name in p if name.lower() in _MASK_FOLDERS}):
        raise ValueError(
            f"{root} keeps masks in a folder of their own ({some(apart)}). List the images and "
            "their masks in a manifest, with the columns path, label, patient and mask."
        )
    rows = [row for rows in places.values() for row in rows]
    if reader.labels:
        _describe(root, _below_splits(root, places))
    return rows


def _pair_masks(files: list[str]) -> dict[str, str | None]:
    """Give each image's mask: ``x_mask`` is that of ``x`` and ``x_t2``, and ``mask`` of any."""
    stems = {file: stem_of(file) for file in files}
    masks = {
        (os.path.dirname(f), _MASK.sub("", stem)): f
        for f, stem in stems.items()
        if _MASK.search(stem)
    }
    pairs: dict[str, str | None] = {
        file: None for file, stem in stems.items() if not _MASK.search(stem)
    }
    for file in pairs if masks else ():
        keys = (
            (os.path.dirname(file), name) for name in (stems[file], owner_and_sequence(file)[0], "")
        )
        pairs[file] = next((masks[key] for key in keys if key in masks), None)
    used = set(pairs.values())
    if orphans := [mask for mask in masks.values() if mask not in used]:
        raise ValueError(
            f"No image has the name of the masks {some(orphans)}. A mask x_mask.png belongs "
            "beside x.png; a manifest can pair them otherwise."
        )
    return pairs


def _choose(files: list[str], reader: Reader) -> tuple[list[str], int | None]:
    """Apply the modality: to the files' names if they give it, or else as a channel."""
    wanted = sequence_name(str(reader.modality))
    if reader.modality and (named := [f for f in files if owner_and_sequence(f)[1] == wanted]):
        owners = {owner_and_sequence(file)[0] for file in named}
        if lost := [file for file in files if owner_and_sequence(file)[0] not in owners]:
            warnings.warn(f"Left out, for want of a {wanted} sequence: {some(lost)}.", stacklevel=2)
        return named, None
    return files, reader.channel() if files else None


def _is_class(name: str) -> bool:
    return means_normal(name) or means_tumor(name)


def _unwrapped(places: Places) -> Places:
    """Skip the folders that hold everything, unless they are a class or a split."""
    while len(tops := {place[:1] for place in places}) == 1 and all(len(p) > 1 for p in places):
        (top,) = tops.pop()
        if split_of(top) or _is_class(top) or _BIDS.fullmatch(top):
            break
        places = {place[1:]: rows for place, rows in places.items()}
    return places


def _below_splits(root: str, places: Places) -> Places:
    """Note the splits, and give the places below them."""
    places = _unwrapped(places)
    splits = {place: split_of(place[0]) if place else None for place in places}
    if not any(splits.values()):
        return places
    if others := sorted({p[0] if p else "loose images" for p in places if not splits[p]}):
        raise ValueError(
            f"{root} has split folders, and beside them {some(others)}. "
            "Move those away, or load one of the folders."
        )
    below: Places = defaultdict(list)
    for place, rows in places.items():
        for row in rows:
            row["split"] = splits[place]
        twice = place[1:2] == place[:1]  # as unpacking Training.zip into Training/ leaves it
        below[place[1 + twice :]] += rows
    return _unwrapped(below)


def _describe(root: str, places: Places) -> None:
    """Give each row its label and its patient."""
    labelled = _has_classes(places)
    if labelled:
        _check_classes(root, places)
    for place, rows in places.items():
        folder = place[labelled : labelled + 1]
        for row in rows:
            if labelled:
                row["label"] = place[0]
            if folder or row["image"].index is not None:
                row.setdefault("patient", folder[0] if folder else _owner(row))


def _check_classes(root: str, places: Places) -> None:
    paths = {place: rows[0]["image"].path for place, rows in places.items()}
    depths = {min(len(p), 2): paths[p] for p, rows in places.items() if "series" not in rows[0]}
    if len(depths) > 1 or () in places:
        raise ValueError(
            f"The images of {root} lie at different depths "
            f"({some(list(depths.values()) if len(depths) > 1 else [paths[()]])}). Put all of "
            "them in class/ or class/patient/ folders, or list them in a manifest."
        )
    if misplaced := [paths[place] for place in places if any(map(split_of, place[:2]))]:
        raise ValueError(
            f"{misplaced[0]} has a split folder where a class or a patient should be. "
            "Put the splits above the classes, or list the images in a manifest."
        )
    classes = sorted({place[0] for place in places})
    if len({name.lower() for name in classes}) < len(classes):
        raise ValueError(f"Class folders of {root} differ only in case: {some(classes, 20)}.")


def _owner(row: Row) -> str:
    """Whose volume or series it is, by the file alone."""
    return row.get("study") or owner_and_sequence(row["image"].path)[0] or "patient"


def _has_classes(places: Places) -> bool:
    """The top folders are classes, unless each holds the volumes or series of one patient."""
    ids, names = defaultdict(set), defaultdict(set)
    for place, rows in places.items():
        for row in rows if place and not _BIDS.fullmatch(place[0]) else ():
            if _is_class(place[0]) or row["image"].index is None:
                return True
            if "patient" in row:
                ids[place[0]].add(row["patient"])
            else:
                names[place[0]].add(place[1] if len(place) > 1 else _owner(row))
    # Names that every folder has, such as baseline and followup, are not patients'.
    common = set.intersection(*names.values()) if len(names) > 1 else set()
    return any(
        len(found) > 1 for found in [*ids.values(), *(own - common for own in names.values())]
    )
