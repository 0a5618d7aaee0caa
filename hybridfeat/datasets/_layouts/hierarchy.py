"""What the folders above images mean: ``[split/][class/[patient/]]image``."""

import os
import re
from collections import defaultdict

from ...io import GuessedPatient, Series, first_few, without_sequence
from .._found import Exam, Request
from .._names import (
    MAX_CLASSES,
    guess_patient,
    looks_like_patient,
    means_normal,
    means_tumor,
    split_of,
    without_visit,
)
from .._tables import as_typed
from .masks import plain_folders

Places = dict[tuple[str, ...], list[Exam]]  # The keys are the folders above the images.


def read_hierarchy(exams: list[Exam], request: Request) -> bool:
    """Give each image the split, label and patient of its folders. Tell if there are classes."""
    places: Places = defaultdict(list)
    apart = any(os.path.dirname(e.files[0]) != os.path.dirname(e.files[-1]) for e in exams)
    for exam in exams:
        folders = request.folders_of(exam.files[0])
        places[plain_folders(folders, masks_lie_apart=apart)].append(exam)
    places = _below_splits(request.root, places)
    if has_classes := _has_classes(places, request):
        _check_classes(request.root, places)
    below = {folders[has_classes] for folders in places if len(folders) > has_classes}
    has_patients = any(map(without_sequence, below))  # Folders such as t1 and t2 name nobody.
    for folders, members in places.items():
        for exam in members:
            if has_classes:
                exam.columns["label"] = as_typed(folders[0])
            if has_patients and len(folders) > has_classes:
                exam.columns.setdefault("patient", without_visit(folders[has_classes]))
    return has_classes


def own_patient(exam: Exam, request: Request) -> str | None:
    """Tell whose an image is by its file alone: by its DICOM study, or by a guess at its name."""
    if isinstance(series := exam.candidates[0].image, Series):
        return series.about.patient or GuessedPatient(series.about.study or exam.path)
    guess = guess_patient(exam.path, is_volume=not exam.is_picture, sequences=request.sequences)
    return GuessedPatient(os.path.basename(os.path.dirname(exam.path))) if guess == "" else guess


def _is_class(name: str) -> bool:
    return means_normal(name) or means_tumor(name)


def _unwrapped(places: Places) -> Places:
    """Skip the folders that hold everything, unless they are a class, a split or a subject."""
    while len(tops := {place[:1] for place in places}) == 1 and all(len(p) > 1 for p in places):
        (top,) = tops.pop()
        if split_of(top) or _is_class(top) or top.startswith("sub-"):
            break
        places = {place[1:]: exams for place, exams in places.items()}
    return places


def _splits_among(tops: set[str]) -> dict[str, str | None]:
    """Names such as ``brain_train`` and ``Test_A`` are splits if all folders are named that way."""
    by_word = {
        top: split_of(top) or next(filter(None, map(split_of, re.split("[ _.-]", top))), None)
        for top in tops
    }
    splits = list(by_word.values())
    if all(splits) and splits.count("train") == 1 < len(splits):
        return by_word
    return {top: split_of(top) for top in tops}


def _below_splits(root: str, places: Places) -> Places:
    """Note the splits, and give the places below them."""
    places = _unwrapped(places)
    by_top = _splits_among({place[0] for place in places if place})
    splits = {place: by_top[place[0]] if place else None for place in places}
    if not any(splits.values()):
        return places
    if others := sorted({p[0] if p else "loose images" for p in places if not splits[p]}):
        raise ValueError(
            f"{root} has split folders, and beside them {first_few(others)}. Call a split train, "
            "val or test, move anything else away, or load one of the folders."
        )
    below: Places = defaultdict(list)
    for place, exams in places.items():
        for exam in exams:
            exam.columns["split"] = splits[place]
        twice = place[1:2] == place[:1]  # Unpacking Training.zip into Training/ leaves it so.
        below[place[1 + twice :]] += exams
    return _unwrapped(below)


def _has_classes(places: Places, request: Request) -> bool:
    """The top folders are classes, unless they are named as patients are, or each holds one."""
    tops = {place[0] for place in places if place}
    # A number that tells no folders apart, as in glioma_2020 and normal_2020, is no patient's id.
    words = {top.rstrip("0123456789") for top in tops}
    if any(map(_is_class, words if len(words) == len(tops) > 1 else tops)):
        return True
    if all(map(looks_like_patient, tops)):
        return False
    ids, names = defaultdict(set), defaultdict(set)
    for place, exams in places.items():
        for exam in exams if place else ():
            if exam.is_picture:
                return True
            if "patient" in exam.columns:
                ids[place[0]].add(exam.columns["patient"])
            else:
                names[place[0]].add(place[1] if len(place) > 1 else own_patient(exam, request))
    # Names that every folder has, such as baseline and followup, are not patients'.
    common = set.intersection(*names.values()) if len(names) > 1 else set()
    return any(
        len(found) > 1 for found in [*ids.values(), *(own - common for own in names.values())]
    )


def _check_classes(root: str, places: Places) -> None:
    paths = {place: exams[0].path for place, exams in places.items()}
    depths = {
        min(len(place), 2): paths[place]
        for place, exams in places.items()
        if not isinstance(exams[0].candidates[0].image, Series)
    }
    if len(depths) > 1 or () in places:
        raise ValueError(
            f"The images of {root} lie at different depths "
            f"({first_few(list(depths.values()) if len(depths) > 1 else [paths[()]])}). Put all "
            "of them in class/ or class/patient/ folders, or list them in a manifest."
        )
    if misplaced := [paths[place] for place in places if any(map(split_of, place[:2]))]:
        raise ValueError(
            f"{misplaced[0]} has a split folder where a class or a patient should be. "
            "Put the splits above the classes, or list the images in a manifest."
        )
    classes = sorted({as_typed(place[0]) for place in places})
    if len({name.lower() for name in classes}) < len(classes):
        raise ValueError(f"Class folders of {root} differ only in case: {first_few(classes, 20)}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{root} has {len(classes)} folders ({first_few(classes)}), which is past the limit of "
            f"{MAX_CLASSES} classes. If they are patients, put them in class folders or a manifest."
        )
