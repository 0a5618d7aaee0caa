"""RSNA-MICCAI: ``train/<id>/<sequence>/*.dcm``, with the MGMT status in ``train_labels.csv``."""

import os
from collections import defaultdict

from ...io import Candidate, find_series, sequence_name
from .._found import Exam, Found, Request
from .._tables import NoHeader, read_table

_ID, _LABEL = "brats21id", "mgmt_value"


def read(request: Request) -> Found | None:
    if not (tables := request.named("train_labels.csv")):
        return None
    try:
        rows = read_table(tables[0], lambda names: {_ID, _LABEL} <= set(names), "").values()
    except NoHeader:
        return None
    labels = {row[_ID].zfill(5): row[_LABEL] for row in rows}
    patients = defaultdict(list)
    for series in find_series(request.files):
        patient, sequence = os.path.split(os.path.dirname(series.files[0]))
        patients[os.path.basename(patient)].append(Candidate.of(series, sequence_name(sequence)))
    exams = [Exam(images, {"patient": p, "label": labels.get(p)}) for p, images in patients.items()]
    found = Found("RSNA-MICCAI", exams, "train_labels.csv", "the folders", tables=tables[:1])
    if request.labels:
        found.leave_out_exams(
            "patients with no label", [e for e in exams if not e.columns["label"]]
        )
    return found
