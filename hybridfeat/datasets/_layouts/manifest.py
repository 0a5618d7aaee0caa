"""Manifests: a table with the columns path and label, and perhaps patient, mask and others."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from dataclasses import replace
from typing import Any

from ...io import (
    Candidate,
    GuessedPatient,
    Series,
    first_few,
    kind_of,
    sequence_name,
    standard_name,
    stem_of,
    without_sequence,
)
from .._found import BY_MASK, Exam, Found, Request, candidates_in
from .._names import guess_patient, split_of, without_visit
from .._tables import (
    NoHeader,
    Records,
    is_missing,
    known_labels,
    likeness,
    read_table,
    with_numbers,
)
from .columns import Columns, is_header
from .figshare import patient_in

_NAMES = ("manifest.csv", "manifest.tsv", "manifest.xlsx")
_NEEDS = "the columns path and label"
_VISIT_COLUMN = re.compile(r"(ses|session|visit|study|exam|time[ _-]?point)([ _-]?(id|date))?")
_ROUNDED_BY_EXCEL = re.compile(r"[0-9][.,][0-9]+E\+[0-9]+")


def read(request: Request, path: str) -> Found | None:
    """Read ``path`` if it is a table, or the manifest in it if it is a folder."""
    if os.path.isfile(path):
        is_table = kind_of(path) == "table" or path.lower().endswith(".txt")
        return _read(path, request) if is_table else None
    for table in (f for name in _NAMES for f in request.named(name) if not request.folders_of(f)):
        try:
            return _read(table, request)
        except NoHeader as error:
            warnings.warn(f"{error} The folders are read instead.", stacklevel=2)
    return None


def _read(path: str, request: Request) -> Found:
    records = read_table(path, lambda names: is_header(names, request), _NEEDS)
    if not records:
        raise ValueError(f"{path} lists no images. It needs rows below its header.")
    columns = Columns.of(records, request)
    records = {line: columns.standard(record) for line, record in records.items()}
    for record in records.values():
        for column in (*columns.images, "mask"):
            if cell := record.get(column):
                file = _locate(os.path.dirname(path), cell)
                record[column] = "" if is_missing(cell) and not os.path.exists(file) else file
    if problems := _problems(records, columns, request):
        raise ValueError(f"{path}: {'; '.join(problems)}. Rows count as in a spreadsheet.")
    found = Found("the manifest", tables=[path], default_sequences=columns.sequences)
    found.labels_from = "the column label" if columns.has_labels else BY_MASK
    found.patients_from = f"the column {columns.patient}" if columns.patient else "the files"
    cells = with_numbers(records.values(), [*columns.images, "mask", "label", "patient", "slice"])
    found.exams = [_exam(row, columns) for row in cells.to_dict("records")]
    if not columns.sequences:
        found.exams = [study for exam in found.exams for study in _by_study(exam)]
    if columns.has_labels:
        _leave_out_unlabelled(found)
    if not columns.patient:
        _find_patients(found.exams, path, request)
    if not columns.sequences and request.joins_sequences:
        found.exams = _join_sequences(found.exams, request, path)
    listed = {file for exam in found.exams for file in exam.files} | found.set_aside
    others = [f for f in request.of_kind("picture", "nibabel", "itk", "dicom") if f not in listed]
    names = [os.path.relpath(file, request.root) for file in others]
    found.leave_out("files that the manifest does not list", names, others, warn=False)
    return found


def _locate(folder: str, cell: str) -> str:
    """Give a cell's path. macOS stores an accent apart from its letter; others join them."""
    name = os.path.expanduser(cell.replace("\\", "/"))
    forms = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    paths = [os.path.normpath(os.path.join(folder, form)) for form in dict.fromkeys(forms)]
    return next(filter(os.path.exists, paths), paths[0])


def _problems(records: Records, columns: Columns, request: Request) -> list[str]:
    faults = defaultdict(list)
    spellings: dict[tuple[str, Any], dict[str, int]] = defaultdict(dict)
    has_test_split = any(split_of(record.get("split")) for record in records.values())
    needed = (
        ["label" if columns.has_labels else "mask", "patient"] if request.labels else ["patient"]
    )
    for line, record in records.items():
        if not any(record[column] for column in columns.images):
            faults["empty path"].append(str(line))
        for column in needed:
            if record.get(column) == "":
                faults[f"empty {column}"].append(str(line))
        for column in (*columns.images, "mask"):
            if record.get(column) and not os.path.exists(record[column]):
                faults["missing files"].append(f"{line} ({record[column]})")
        if _ROUNDED_BY_EXCEL.fullmatch(record.get("patient", "")):
            faults["ids that a spreadsheet has rounded"].append(f"{line} ({record['patient']})")
        if has_test_split and not split_of(record["split"]):
            faults["a split other than train, val or test"].append(f"{line} ({record['split']})")
        for column in ("label", "patient"):
            if cell := record.get(column):
                spellings[column, likeness(cell)].setdefault(cell, line)
    for (column, _), seen in spellings.items():
        if len(seen) > 1:
            fault = f"{column}s that differ only in case or spelling"
            faults[fault] += [f"{line} ({cell})" for cell, line in seen.items()]
    return [f"{fault} in rows {first_few(lines)}" for fault, lines in faults.items()]


def _exam(row: dict[str, Any], columns: Columns) -> Exam:
    candidates: list[Candidate] = []
    for column, name in zip(
        columns.images, columns.sequences or [row.get("modality")], strict=True
    ):
        if path := row.pop(column):
            found = candidates_in(path)
            # The manifest's name holds for one volume. The series of a study keep their own.
            if isinstance(name, str) and (
                columns.sequences or sequence_name(name) or len(found) == 1
            ):
                own = [c for c in found if len(found) == 1 or c.sequence == standard_name(name)]
                if own or len({c.sequence for c in found}) == 1:
                    found = [Candidate.of(c.image, standard_name(name)) for c in own or found]
            candidates += found
    only_slice = re.sub(r"^0+(?=[0-9])|[.,]0$", "", row.pop("slice", ""))
    row.pop("image", None)
    return Exam(candidates, row, row.get("mask") or None, only_slice=only_slice)


def _by_study(exam: Exam) -> list[Exam]:
    """A row may name a DICOM folder with several studies. Each is an examination of its own."""
    studies = defaultdict(list)
    for candidate in exam.candidates:
        about = candidate.image.about if isinstance(candidate.image, Series) else None
        studies[about and (about.patient, about.study)].append(candidate)
    return [replace(exam, candidates=own, columns=dict(exam.columns)) for own in studies.values()]


def _leave_out_unlabelled(found: Found) -> None:
    """NA means that the label is missing, unless it is needed as one of two classes."""
    classes = known_labels(exam.columns["label"] for exam in found.exams)
    if len(classes) >= 2:
        unlabelled = [exam for exam in found.exams if exam.columns["label"] not in classes]
        found.leave_out_exams("those with no label", unlabelled)


def _find_patients(exams: list[Exam], path: str, request: Request) -> None:
    patients = [_implied_patient(exam, request) for exam in exams]
    if request.labels and 0 < (unknown := patients.count(None)) < len(exams):
        warnings.warn(
            f"{path} has no patient column: each of its {unknown} pictures counts as one patient.",
            stacklevel=2,
        )
        patients = [p or GuessedPatient(e.path) for p, e in zip(patients, exams, strict=True)]
    for exam, patient in zip(exams, patients, strict=True):
        exam.columns["patient"] = patient


def _implied_patient(exam: Exam, request: Request) -> str | None:
    if isinstance(series := exam.candidates[0].image, Series):
        return series.about.patient or GuessedPatient(series.about.study or exam.path)
    if kind_of(exam.path) == "mat":
        return patient_in(exam.path)
    names = [exam.path, *reversed(request.folders_of(exam.path))]
    if known := next(filter(None, (guess_patient(n, is_volume=False) for n in names)), None):
        return known
    if exam.is_picture:
        return None
    owner = guess_patient(exam.path, is_volume=True, sequences=request.sequences) or ""
    return GuessedPatient(os.path.join(without_visit(os.path.dirname(exam.path)), owner))


def _join_sequences(exams: list[Exam], request: Request, path: str) -> list[Exam]:
    """Join the rows that hold the sequences of one scan, or of one picture."""
    if not any(exam.candidates[0].sequence for exam in exams):
        return exams
    visits = defaultdict(list)
    for exam in exams:
        visit = [v for k, v in exam.columns.items() if k == "patient" or _VISIT_COLUMN.fullmatch(k)]
        visits[exam.only_slice, *map(str, visit)].append(exam)
    groups: list[list[Exam]] = []
    for members in visits.values():
        names = [name for exam in members for name in {c.sequence for c in exam.candidates}]
        is_one_scan = members[0].columns["patient"] and len(set(names)) == len(names)
        by_name = defaultdict(list)
        for exam in members:
            by_name[None if is_one_scan else _path_without_sequence(exam, request)].append(exam)
        groups += by_name.values()
    return [_as_one(group, path) for group in groups]


def _path_without_sequence(exam: Exam, request: Request) -> tuple[str, ...]:
    if isinstance(series := exam.candidates[0].image, Series) and len(series.frames) > 1:
        return (series.about.study,)
    own = (*request.sequences, exam.candidates[0].sequence or "")
    names = [*os.path.dirname(exam.path).split(os.sep), stem_of(exam.path)]
    return tuple(without_sequence(name, filter(None, own)) for name in names)


def _as_one(group: list[Exam], path: str) -> Exam:
    first = group[0]
    for column in ("label", "split"):
        if len({str(exam.columns.get(column)) for exam in group}) > 1:
            raise ValueError(f"{path} gives different {column}s to the sequences of {first.name}.")
    candidates = [candidate for exam in group for candidate in exam.candidates]
    mask = next((exam.mask for exam in group if exam.mask), None)
    columns = {k: v for k, v in first.columns.items() if k != "modality" or len(group) == 1}
    return Exam(candidates, columns, mask, only_slice=first.only_slice)
