"""What a file is: its kind, its digest, and whether it is clutter."""

import functools
import hashlib
import os
import re
import time
from pathlib import Path

from PIL import Image

PathLike = str | os.PathLike[str]

VOLUME_KINDS = ("nibabel", "itk", "dicom")

_ENDINGS = {
    "picture": ".png .jpg .jpeg .jfif .jp2 .j2k .bmp .tif .tiff .gif .webp .pgm .ppm .pbm .pnm",
    "nibabel": ".nii .nii.gz .img .img.gz .mgh .mgz",
    "itk": ".mha .mhd .nrrd .nhdr",
    "dicom": ".dcm .dicom .ima",
    "mat": ".mat",
    "table": ".csv .tsv .xlsx .xlsm .xls .ods",
}
_KINDS = {kind: tuple(endings.split()) for kind, endings in _ENDINGS.items()}
_PICTURE_FORMATS = ("PNG", "JPEG", "JPEG2000", "TIFF", "BMP", "GIF", "WEBP")
# DICOM without its preamble begins with a tag of group 2 or 8.
_BARE_DICOM = re.compile(rb"[\x02\x08]\x00[\x00\x01\x02\x05\x08\x12\x16]\x00")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "@eadir", "__pycache__"}
DATA_FILE_LINE = re.compile(r"^(ElementDataFile\s*=|data ?file:)\s*(.+?)\s*$", re.MULTILINE)


def absolute(path: PathLike) -> str:
    """Give a path that means the same after a change of directory."""
    return os.path.abspath(os.path.expanduser(path))


def kind_of(path: str) -> str | None:
    """Give "picture", "nibabel", "itk", "dicom", "mat", "table" or None.

    The file is opened only where its ending does not tell.
    """
    lower = path.lower()
    kind = next((kind for kind, endings in _KINDS.items() if lower.endswith(endings)), None)
    # Some scanners call their DICOM files .img. Analyze's has a header beside it.
    if kind and (not lower.endswith(".img") or companions(path)):
        return kind
    with open(path, "rb") as file:
        start = file.read(132)
        if start[128:] == b"DICM" or _BARE_DICOM.match(start):
            return "dicom"
        if os.path.splitext(path)[1][1:].isalpha():
            return None
        try:
            Image.open(file, formats=_PICTURE_FORMATS)
        except OSError:
            return None
        except Image.DecompressionBombError:
            pass  # The reader refuses it, with the limit in its message.
        return "picture"


def stem_of(path: str) -> str:
    """Give a file's name without its ending, which may be ``.nii.gz``."""
    return os.path.splitext(re.sub(r"(?i)\.gz$", "", os.path.basename(path)))[0]


def natural_key(text: str) -> list[str | int]:
    """Sort ``2.png`` before ``10.png``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]


def list_files(folder: str, _above: frozenset[str] = frozenset()) -> list[str]:
    """List the files below a folder in natural order, less hidden ones and system clutter."""
    real = os.path.realpath(folder)
    if real in _above:  # This is a link back to a parent.
        return []
    files = []
    for entry in sorted(os.scandir(folder), key=lambda e: (natural_key(e.name), e.name)):
        if not entry.name.startswith((".", "~$")) and entry.name.lower() not in _CLUTTER:
            files += list_files(entry.path, _above | {real}) if entry.is_dir() else [entry.path]
    return files


def companions(path: str) -> list[str]:
    """Give the other files of a volume whose header and voxels are stored apart."""
    if path.lower().endswith((".mhd", ".nhdr")):
        lines = DATA_FILE_LINE.findall(os.fsdecode(Path(path).read_bytes()))
        return [os.path.join(os.path.dirname(path), name) for _, name in lines if name != "LOCAL"]
    if found := re.fullmatch(r"(?is)(.*)\.(img)(\.gz)?", path):
        header = f"{found[1]}.{'HDR' if found[2].isupper() else 'hdr'}{found[3] or ''}"
        return [file for file in (header, f"{found[1]}.mat") if os.path.exists(file)]
    return []


def file_digest(path: str) -> str:
    """Give the SHA-256 of a file, remembered until the file's size or times change."""
    stat = os.stat(path)
    # On Windows, st_ctime is the time of creation, so the later of the two times is the last write.
    age = min(abs(time.time() - moment) for moment in (stat.st_ctime, stat.st_mtime))
    # A second write within one tick of the file system's clock would leave the times as they are.
    tick = 2.0 if stat.st_mtime_ns % 10**9 == 0 else 0.02
    hasher = _hash_file if age > tick else _hash_file.__wrapped__
    digest = hasher(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
    return digest + "".join(map(file_digest, companions(path)))


@functools.lru_cache(maxsize=200_000)
def _hash_file(path: str, *stamps: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
