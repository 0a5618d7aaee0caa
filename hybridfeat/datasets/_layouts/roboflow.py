"""Roboflow's exports that have a one-hot ``_classes.csv`` in each split's folder."""

import os

from ...io import GuessedPatient, first_few, stem_of
from .._found import Exam, Found, Request, candidates_in
from .._names import guess_patient
from .._tables import read_table


def read(request: Request) -> Found | None:
    if not (tables := request.named("_classes.csv")):
        return None
    found = Found("a Roboflow export", [], "_classes.csv", tables=tables)
    unlabelled, ambiguous = [], []
    for table in tables:
        rows = read_table(
            table, lambda names: names[:1] == ["filename"], "the column filename", keep_case=True
        )
        for row in rows.values():
            (_, name), *marks = row.items()
            file = os.path.join(os.path.dirname(table), name)
            classes = [
                label for label, mark in marks if mark == "1" and label.lower() != "unlabeled"
            ]
            patient = guess_patient(file, is_volume=False) or GuessedPatient(stem_of(file))
            exam = Exam(
                candidates_in(file), {"patient": patient, "label": next(iter(classes), None)}
            )
            found.exams.append(exam)
            unlabelled += [exam] * (not classes)
            ambiguous += [file] * (len(classes) > 1)
    if request.labels and ambiguous:
        raise ValueError(f"_classes.csv gives several classes to {first_few(ambiguous)}. Keep one.")
    if request.labels:
        found.leave_out_exams("pictures with no label", unlabelled)
    return found
