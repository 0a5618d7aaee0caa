"""TCIA LGG (``kaggle_3m``): a folder for each patient, with three-channel TIFFs and masks."""

import os
from collections import defaultdict

import numpy as np

from ...io import Candidate, Slice, read_picture, standard_name, stem_of
from .._found import BY_MASK, Exam, Found, Request
from .brats import in_classes

_CHANNELS = {"t1": 0, "flair": 1, "t1c": 2}


def read(request: Request) -> Found | None:
    patients: dict[str, dict[str, str]] = defaultdict(dict)
    tiffs = [file for file in request.files if file.lower().endswith((".tif", ".tiff"))]
    for file in tiffs:
        patient = os.path.basename(os.path.dirname(file))
        if patient.startswith("TCGA_") and stem_of(file).startswith(patient):
            patients[patient].setdefault(stem_of(file), file)  # Kaggle's archive has each twice.
    if not patients or in_classes(map(os.path.dirname, tiffs)):
        return None
    found = Found("TCIA LGG", [], BY_MASK, "the folders", ("flair",))
    wanted = set(
        map(standard_name, request.sequences or (_CHANNELS if request.whole_scans else ()))
    )
    for patient, files in patients.items():
        pictures = {stem: file for stem, file in files.items() if not stem.endswith("_mask")}
        channels = {
            name: channel
            for name, channel in _CHANNELS.items()
            if not (name in wanted - {"flair"} and _repeats_flair(list(pictures.values()), channel))
        }
        for stem, file in pictures.items():
            images = [Candidate(Slice(file, channel=c), name, name) for name, c in channels.items()]
            found.exams.append(Exam(images, {"patient": patient}, files.get(f"{stem}_mask")))
    return found


def _repeats_flair(files: list[str], channel: int) -> bool:
    """Where a patient lacks a sequence, the collection puts FLAIR in its channel."""
    pictures = (np.atleast_3d(read_picture(file)) for file in files)
    return all(p.shape[2] < 3 or np.array_equal(p[..., channel], p[..., 1]) for p in pictures)
