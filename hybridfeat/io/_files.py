"""What a file is: its kind, its digest, and whether it is clutter."""

import functools
import hashlib
import os
import re
import time
from pathlib import Path

_KINDS = {
    "picture": (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".gif", ".webp", ".pgm"),
    "nifti": (".nii", ".nii.gz"),
    "itk": (".mha", ".mhd", ".nrrd", ".nhdr"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "mat": (".mat",),
}
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "__pycache__"}
_DATA_FILE = re.compile(r"^(?:ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)


def kind_of(path: str) -> str | None:
    """Give "picture", "nifti", "itk", "dicom", "mat" or None. Opens only unknown endings."""
    lower = path.lower()
    for kind, endings in _KINDS.items():
        if lower.endswith(endings):
            return kind
    with open(path, "rb") as file:
        return "dicom" if file.read(132)[128:] == b"DICM" else None


def stem_of(path: str) -> str:
    """Give a file's name without its ending, which may be ``.nii.gz``."""
    return os.path.splitext(re.sub(r"(?i)\.gz$", "", os.path.basename(path)))[0]


def natural_key(text: str) -> list[str | int]:
    """Sort ``2.png`` before ``10.png``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def list_files(folder: str, _above: frozenset[str] = frozenset()) -> list[str]:
    """List the files below a folder in natural order, less hidden ones and system clutter."""
    real = os.path.realpath(folder)
    if real in _above:  # a link back to a parent
        return []
    files = []
    for entry in sorted(os.scandir(folder), key=lambda e: (natural_key(e.name), e.name)):
        if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER:
            files += list_files(entry.path, _above | {real}) if entry.is_dir() else [entry.path]
    return files


def file_digest(path: str) -> str:
    """Give the SHA-256 of a file, remembered by its path, size, mtime and ctime."""
    stat = os.stat(path)
    # A second write within one tick of the file system's clock would leave the stamps as they are.
    tick = 2.0 if stat.st_mtime_ns % 10**9 == 0 else 0.02
    settled = abs(time.time() - stat.st_ctime) > tick
    hasher = _hash_file if settled else _hash_file.__wrapped__
    digest = hasher(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    if path.lower().endswith((".mhd", ".nhdr")):  # a header, with its voxels in another file
        for name in _DATA_FILE.findall(os.fsdecode(Path(path).read_bytes())):
            if name != "LOCAL":
                digest += file_digest(os.path.join(os.path.dirname(path), name))
    return digest


@functools.lru_cache(maxsize=200_000)
def _hash_file(path: str, *stamps: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
