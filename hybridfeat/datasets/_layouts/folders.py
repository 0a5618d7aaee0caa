"""Plain folders of pictures, volumes or DICOM series, which the other readers have passed over."""

import os
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from ...io import (
    VOLUME_KINDS,
    Candidate,
    Series,
    choose,
    find_series,
    kind_of,
    standard_name,
    stem_of,
    without_sequence,
)
from .._found import BY_MASK, Exam, Found, Request, candidates_in
from .hierarchy import own_patient, read_hierarchy
from .masks import pair_masks


def read(request: Request) -> Found:
    """Find the images and their masks. The folders above them give splits, classes and patients."""
    masks = pair_masks(request.of_kind("picture", *VOLUME_KINDS), request)
    found = Found("folders", patients_from="the folders or the DICOM headers")
    found.exams = [
        Exam(candidates_in(file), mask=mask)
        for file, mask in masks.items()
        if kind_of(file) != "dicom"
    ]
    drawings = _add_series(found, masks, request)
    if not found.exams:
        return found
    try:
        if read_hierarchy(found.exams, request):
            found.labels_from = "the class folders"
    except ValueError:
        if request.labels:  # For prediction, the folders may lie in any way.
            raise
    for exam in found.exams:
        if "patient" not in exam.columns and (patient := own_patient(exam, request)) is not None:
            exam.columns["patient"] = patient
    found.exams = _join_sequences(found.exams, request)
    _attach_segmentations(found, drawings)
    if found.labels_from == "nowhere" and all(exam.mask for exam in found.exams):
        found.labels_from, found.needs_two_classes = BY_MASK, True
    return found


def _add_series(found: Found, masks: dict[str, str | None], request: Request) -> list[Series]:
    """Add an examination for each DICOM series of images, and give the DICOM segmentations."""
    dicom = [file for file in masks if kind_of(file) == "dicom"]
    everything = find_series([*dicom, *(f for f in request.files if not kind_of(f))])
    for series in (series for series in everything if series.about.role != "mask"):
        has_one_mask = len({masks[file] for file in series.files}) == 1
        parts = [series] if has_one_mask else [s for f in series.files for s in find_series([f])]
        columns = {"patient": series.about.patient} if series.about.patient else {}
        found.exams += [Exam([Candidate.of(s)], dict(columns), masks[s.files[0]]) for s in parts]
    others = sorted(set(dicom) - {file for series in everything for file in series.files})
    names = [os.path.relpath(file, request.root) for file in others]
    found.leave_out("DICOM objects that are no images", names, others, warn=False)
    return [series for series in everything if series.about.role == "mask"]


def _join_sequences(exams: list[Exam], request: Request) -> list[Exam]:
    """Join the series of a DICOM study. Other files are joined where sequences are asked for."""
    wanted = set(map(standard_name, request.sequences))
    joined: dict[Any, list[Exam]] = defaultdict(list)
    seen: Counter[Any] = Counter()
    for exam in exams:
        key: Any = id(exam)
        if isinstance(series := exam.candidates[0].image, Series):
            has_own_mask = isinstance(exam.mask, str) and kind_of(exam.mask) == "picture"
            key = key if has_own_mask else (series.about.study, *sorted(exam.columns.items()))
        elif request.joins_sequences:
            name = without_sequence(stem_of(exam.path), request.sequences)
            place, sequence = (os.path.dirname(exam.path), name), exam.candidates[0].sequence
            # A second file of a wanted sequence, as in p1_pre_t2 and p1_post_t2, is another scan.
            key = place, seen[place, sequence]
            seen[place, sequence] += sequence in wanted or not wanted
        joined[key].append(exam)
    return [_as_one(parts, request) for parts in joined.values()]


def _as_one(parts: list[Exam], request: Request) -> Exam:
    """Where each sequence has its own mask, that of the first wanted sequence is taken."""
    candidates = [candidate for part in parts for candidate in part.candidates]
    first = (
        choose(candidates, request.sequences[0], request.plane)
        if len(parts) > 1 and request.sequences
        else None
    )
    ordered = sorted(parts, key=lambda part: part.candidates[0] is not first)
    mask = next((part.mask for part in ordered if part.mask), None)
    return replace(parts[0], candidates=candidates, mask=mask)


def _attach_segmentations(found: Found, drawings: list[Series]) -> None:
    """A DICOM SEG is the mask of its study."""
    by_study = defaultdict(list)
    for drawing in drawings:
        by_study[drawing.about.patient, drawing.about.study].append(drawing)
    for exam in found.exams if drawings else ():
        if isinstance(series := exam.candidates[0].image, Series):
            own = by_study[series.about.patient, series.about.study]
            if len(own) > 1:
                raise ValueError(f"{exam.name} has several DICOM segmentations. Keep one.")
            exam.mask = exam.mask or next(iter(own), None)
