"""DICOM files are sorted into series."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ._errors import reading
from ._volumes import Files, itk_reader

_TAGS = {
    "series": "0020|000e",
    "study": "0020|000d",
    "patient": "0010|0020",
    "description": "0008|103e",
    "echo": "0018|0086",
    "instance": "0020|0013",
}


@dataclass(frozen=True)
class Series:
    """The files of one stack of slices, in order of position."""

    files: Files
    uid: str
    patient: str  # the study's id where the patient's is blank
    description: str


def find_series(paths: Iterable[str]) -> list[Series]:
    """Group files by folder, series, echo, size and orientation. Multi-frame ones stand alone."""
    stacks = defaultdict(list)
    for path in paths:
        with reading(path):
            reader = itk_reader(path)
            tags = {
                name: _printable(reader.GetMetaData(tag)) if reader.HasMetaDataKey(tag) else ""
                for name, tag in _TAGS.items()
            }
            instance = float(tags["instance"] or 0)
        direction = np.reshape(reader.GetDirection(), (3, 3))
        stack = (
            path if reader.GetSize()[2] > 1 else os.path.dirname(path),
            tags["series"],
            tags["patient"] or tags["study"],
            tags["description"],
            tags["echo"],
            reader.GetSize(),
            tuple(direction.round(2).flat),
        )
        stacks[stack].append((round(direction[:, 2] @ reader.GetOrigin(), 3), instance, path))
    return [
        Series(tuple(path for *_, path in sorted(members)), *stack[1:4])
        for stack, members in stacks.items()
    ]


def _printable(value: str) -> str:
    return value.encode(errors="backslashreplace").decode().strip(" \0")
