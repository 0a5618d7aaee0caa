"""DICOM files are sorted into series."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ._errors import ImageError, reading
from ._files import kind_of
from ._volumes import Files, itk_reader

_NOBODY = re.compile(r"(?i)anon(ymous|ymi[sz]ed)?|unknown|none|n/?a")
# The classes of presentation states, raw data, reports, documents and radiotherapy plans.
_NO_PIXELS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(11\.|66|88\.|104\.|481\.[2-9])")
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
    patient: str  # empty where the id is blank or a placeholder
    study: str
    description: str


def find_series(paths: Iterable[str]) -> list[Series]:
    """Group the DICOM images among some files by folder, series, echo, size and orientation."""
    stacks = defaultdict(list)
    for path in _image_files(list(paths)):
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
            "" if _NOBODY.fullmatch(tags["patient"]) else tags["patient"],
            tags["study"],
            tags["description"],
            tags["echo"],
            reader.GetSize(),
            tuple(direction.round(2).flat),
        )
        stacks[stack].append((round(direction[:, 2] @ reader.GetOrigin(), 3), instance, path))
    return [
        Series(tuple(path for *_, path in sorted(members)), *stack[1:5])
        for stack, members in stacks.items()
    ]


def _image_files(paths: list[str]) -> list[str]:
    dicom = [path for path in paths if kind_of(path) == "dicom"]
    folders = set(map(os.path.dirname, dicom))
    for path in set(paths) - set(dicom):
        unnamed = not os.path.splitext(path)[1][1:].isalpha()
        if unnamed and os.path.dirname(path) in folders and os.path.getsize(path) < 132:
            raise ImageError(
                f"{path} lies among DICOM files, but is empty or truncated. Replace or remove it."
            )
    return [path for path in dicom if _holds_image(path)]


def _holds_image(path: str) -> bool:
    with open(path, "rb") as file:
        return not _NO_PIXELS.search(file.read(256))


def _printable(value: str) -> str:
    return value.encode(errors="backslashreplace").decode().strip(" \0")
