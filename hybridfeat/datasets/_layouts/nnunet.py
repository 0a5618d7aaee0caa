"""nnU-Net and the Medical Segmentation Decathlon: ``imagesTr``, ``labelsTr``, ``dataset.json``."""

import json
import os
import re
from pathlib import Path

from ...io import Candidate, VolumeFile, kind_of, reading, standard_name, stem_of
from .._found import BY_MASK, Exam, Found, Request, candidates_in
from .._names import without_visit

_SPLITS = {"Tr": "train", "Ts": "test"}


def read(request: Request) -> Found | None:
    files: dict[str, list[str]] = {
        f"{kind}{s}": [] for kind in ("images", "labels") for s in _SPLITS
    }
    for file in request.of_kind("nibabel", "itk", "picture"):
        files.get(os.path.basename(os.path.dirname(file)), []).append(file)
    if len({Path(file).parents[1] for file in files["imagesTr"] + files["imagesTs"]}) != 1:
        return None
    found = Found("nnU-Net", [], BY_MASK, "the cases' names")
    names = _channel_names(request.named("dataset.json"))
    for ending, split in _SPLITS.items():
        masks = {stem_of(file): file for file in files[f"labels{ending}"]}
        cases: dict[str, Exam] = {}
        for file in files[f"images{ending}"]:
            case, candidates = _case_in(file, names, masks)
            columns = {"patient": without_visit(case), "case": case, "split": split}
            cases.setdefault(case, Exam([], columns, masks.get(case))).candidates += candidates
        found.exams += cases.values()
    if request.labels and any(exam.mask for exam in found.exams):
        found.leave_out_exams("cases with no mask", [e for e in found.exams if not e.mask])
    return found


def _channel_names(descriptions: list[str]) -> dict[int, str]:
    if not descriptions:
        return {}
    with reading(descriptions[0]):
        about = json.loads(Path(descriptions[0]).read_bytes())
        names = about.get("channel_names") or about.get("modality") or {}
        return {int(channel): standard_name(name) for channel, name in names.items()}


def _case_in(
    file: str, names: dict[int, str], masks: dict[str, str]
) -> tuple[str, list[Candidate]]:
    """nnU-Net has a file for each channel, such as ``case_0001``. The Decathlon has a 4-D file."""
    stem = stem_of(file)
    if stem not in masks and (numbered := re.fullmatch(r"(.+)_(00[0-9]{2})", stem)):
        channel = int(numbered[2])
        return numbered[1], candidates_in(file, names.get(channel, str(channel)))
    if kind_of(file) == "picture":
        return stem, candidates_in(file)
    volume = VolumeFile.open(file)
    channels = range(volume.n_channels)
    return stem, [Candidate.of(volume.in_channel(c), names.get(c, str(c))) for c in channels]
