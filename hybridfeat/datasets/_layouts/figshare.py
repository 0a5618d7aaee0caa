"""Cheng's figshare set: numbered ``.mat`` files, with the official folds in ``cvind.mat``."""

from typing import Any

from ...io import VOLUME_KINDS, read_mat, reading, stem_of
from .._found import Exam, Found, Request, candidates_in

_LABELS = {1: "meningioma", 2: "glioma", 3: "pituitary"}


def read(request: Request) -> Found | None:
    files = request.of_kind("mat")
    if not files or len(files) <= len(request.of_kind("picture", *VOLUME_KINDS)):
        return None
    found = Found(
        "the figshare set", [], "the files", "the files", tables=request.named("cvind.mat")
    )
    folds = _read_folds(found.tables[0]) if found.tables else []
    for file in (file for file in files if file not in found.tables):
        code, stem = int(read_mat(file, "label").item()), stem_of(file)
        if code not in _LABELS:
            raise ValueError(f"{file} has the label {code}; the figshare set uses 1, 2 and 3.")
        columns: dict[str, Any] = {"label": _LABELS[code], "patient": patient_in(file)}
        if stem.isdecimal() and 1 <= int(stem) <= len(folds):
            columns["fold"] = folds[int(stem) - 1]
        found.exams.append(Exam(candidates_in(file, "t1c"), columns))
    return found


def patient_in(file: str) -> str:
    return "".join(map(chr, read_mat(file, "PID").ravel()))


def _read_folds(path: str) -> list[int]:
    import h5py
    from scipy.io import loadmat

    with reading(path):
        if not h5py.is_hdf5(path):
            return loadmat(path)["cvind"].ravel().astype(int).tolist()
        with h5py.File(path, "r") as file:
            return file["cvind"][()].ravel().astype(int).tolist()
