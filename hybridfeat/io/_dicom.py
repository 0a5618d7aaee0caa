"""DICOM headers: the frames of some files are sorted into series, each of which is one volume."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._dicom_pixels import frame_value, open_dicom, read_frames
from ._errors import ImageError, check_size, reading
from ._files import kind_of
from ._grid import LPS_TO_RAS, Grid
from ._volume import Volume

_NOBODY = re.compile(r"(?i)anon(ymous|ymi[sz]ed)?|unknown|none|n/?a")
_LOCALISER = re.compile(r"(?i)locali[sz]er|scout|survey|calibration|3.?pl|(?<![a-z])loc(?![a-z])")
# These classes are presentation states, spectra, raw data, reports, documents and radiotherapy.
_NO_IMAGE = re.compile(r"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(11\.|4\.2$|66$|88\.|104\.|481\.[2-9])")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_SEGMENTATION = "1.2.840.10008.5.1.4.1.1.66."
_ABOUT = "SeriesInstanceUID PatientID StudyInstanceUID SeriesDescription SOPClassUID ImageType"
_VENDORS_B_VALUES = (0x0019100C, 0x00431039, 0x20011003)  # Siemens, GE and Philips


class About(NamedTuple):
    """What all frames of a series have in common."""

    uid: str
    patient: str  # This is empty where the id is blank or a placeholder.
    study: str
    description: str
    role: str  # "image", "mask", "localiser", "screen save" or "mosaic"


@dataclass(frozen=True)
class Series(Volume):
    """One stack of DICOM slices. Each of its frames is (file number, frame, slice number)."""

    files: tuple[str, ...]
    frames: tuple[tuple[int, int, int], ...]
    grid: Grid
    about: About
    is_original: bool  # A reformat, a projection and a phase image are not.

    @property
    def acquired_plane(self) -> str:
        return self.grid.plane_across(2)

    def _choice(self) -> Any:
        return self.frames

    def check_readable(self) -> None:
        if self.about.role == "mosaic":
            raise ImageError(
                f"{self.path} is a Siemens mosaic, which holds its slices as tiles. Convert it to "
                "NIfTI first, for example with dcm2niix."
            )

    def _read(self) -> np.ndarray:
        self.check_readable()
        decoded = [read_frames(path) for path in self.files]
        stack = np.zeros(self.grid.shape[::-1], np.float32)
        for file, frame, number in self.frames:
            stack[number] += decoded[file][frame]  # A mask has a frame for each of its segments.
        return self.grid.to_upright(stack.T)


@dataclass(frozen=True)
class _Frame:
    path: str
    number: int
    affine: np.ndarray  # This leads from pixels to DICOM's millimetres, with the declared gap.
    size: tuple[int, int]
    instance: tuple[float, int]
    contrast: tuple[Any, ...]  # This tells apart the images that share a position.
    is_original: bool

    @property
    def height(self) -> float:
        """The distance along the normal of the slice."""
        normal = self.affine[:3, 2]
        return round(float(normal @ self.affine[:3, 3] / np.linalg.norm(normal)), 3)


def find_series(paths: Iterable[str]) -> list[Series]:
    """Sort the DICOM images among some files into series. Other objects are passed over."""
    stacks = defaultdict(list)
    for path in _dicom_files(list(paths)):
        with reading(path):
            if not _holds_image(header := open_dicom(path)):
                continue
            about, frames = _about(header), list(_frames(path, header))
        place = path if len(frames) > 1 else os.path.dirname(path)
        for frame in frames:
            directions = frame.affine[:3, :2] / np.linalg.norm(frame.affine[:3, :2], axis=0)
            stacks[about, place, frame.size, tuple(directions.round(2).flat)].append(frame)
    return [
        _series(volume, about)
        for (about, *_), frames in stacks.items()
        for volume in ([frames] if about.role == "mask" else _volumes_among(frames))
    ]


def _dicom_files(paths: list[str]) -> list[str]:
    dicom = [path for path in paths if kind_of(path) == "dicom"]
    folders = set(map(os.path.dirname, dicom))
    for path in set(paths) - set(dicom):
        name = os.path.basename(path)
        is_numbered = not os.path.splitext(name)[1][1:].isalpha() and re.search("[0-9]", name)
        if is_numbered and os.path.dirname(path) in folders and os.path.getsize(path) < 132:
            raise ImageError(
                f"{path} lies among DICOM files, but is empty or truncated. Replace or remove it."
            )
    return dicom


def _holds_image(header: Any) -> bool:
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    if not any(tag in header for tag in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        if not kind or "Image Storage" in kind.name:
            raise ValueError("it has no pixels, so it is truncated or damaged")
        return False
    return not _NO_IMAGE.match(kind or "")


def _about(header: Any) -> About:
    uid, patient, study, description, kind, image_type = (
        str(header.get(tag) or "").strip(" \0") for tag in _ABOUT.split()
    )
    roles = {
        "mask": kind.startswith(_SEGMENTATION),
        "mosaic": "MOSAIC" in image_type,
        "localiser": _LOCALISER.search(f"{description} {image_type}"),
        "screen save": kind.startswith(_SECONDARY_CAPTURE) or "SCREEN" in image_type,
    }
    role = next((role for role, applies in roles.items() if applies), "image")
    patient = "" if _NOBODY.fullmatch(patient) else patient
    return About(uid, patient, study, description or str(header.get("ProtocolName") or ""), role)


def _frames(path: str, header: Any) -> Iterator[_Frame]:
    size, count = (int(header.Columns), int(header.Rows)), int(header.get("NumberOfFrames") or 1)
    check_size(size, path)
    check_size((*size, count), path, volume=True)
    for number in range(count):
        value = frame_value(header, number)
        axes = np.reshape(np.array(value("ImageOrientationPatient") or np.eye(2, 3), float), (2, 3))
        gap = abs(float(value("SpacingBetweenSlices") or value("SliceThickness") or 1))
        affine = np.eye(4)
        affine[:3, :2] = axes.T * np.array(value("PixelSpacing") or (1, 1), float)[::-1]
        affine[:3, 2] = gap * np.cross(*axes)
        affine[:3, 3] = value("ImagePositionPatient") or (0, 0, 0)
        words = {*(value("FrameType") or value("ImageType") or ()), value("ComplexImageComponent")}
        contrast = (
            float(value("EffectiveEchoTime") or value("EchoTime") or 0),
            float(value("DiffusionBValue") or 0),
            str([value("EchoNumbers"), sorted(map(str, words)), value("SequenceName")]),
            str([header[tag].value for tag in _VENDORS_B_VALUES if tag in header]),
            float(value("TemporalPositionIndex") or value("TemporalPositionIdentifier") or 0),
        )
        is_original = not words & {"DERIVED", "P", "PHASE", "REAL", "IMAGINARY"}
        instance = float(header.get("InstanceNumber") or 0), number
        yield _Frame(path, number, affine, size, instance, contrast, is_original)


def _volumes_among(frames: list[_Frame]) -> Iterable[list[_Frame]]:
    """Where there are several images at each position, each of them goes to its own volume."""
    has_positions = len({frame.height for frame in frames}) > 1
    # Counting at each position would mix the volumes where one of them lacks a slice.
    by_contrast = not has_positions or (
        len({(frame.contrast, frame.height) for frame in frames}) == len(frames)
        and len({frame.contrast for frame in frames})
        == max(Counter(frame.height for frame in frames).values())
    )
    volumes: dict[Any, list[_Frame]] = defaultdict(list)
    seen: Counter[float] = Counter()
    for frame in sorted(frames, key=lambda frame: (frame.contrast, frame.instance)):
        volumes[frame.contrast if by_contrast else seen[frame.height]].append(frame)
        seen[frame.height] += 1
    return volumes.values()


def _series(frames: list[_Frame], about: About) -> Series:
    frames = sorted(frames, key=lambda frame: (frame.height, frame.instance))
    if frames[0].instance > frames[-1].instance:  # Slices are numbered as the scanner did.
        frames.reverse()
    first, last = frames[0], frames[-1]
    distances = np.abs([frame.height - first.height for frame in frames])
    affine, numbers = first.affine.copy(), np.arange(len(frames))
    if about.role == "mask":  # A mask may hold only the frames that have a lesion.
        steps = np.diff(np.unique(distances))
        gap = np.linalg.norm(affine[:3, 2])
        gap = gap if np.allclose(steps / gap, np.rint(steps / gap), atol=0.05) else steps.min()
        numbers = np.rint(distances / gap).astype(int)
    if distances[-1]:
        affine[:3, 2] = (last.affine - first.affine)[:3, 3] / numbers[-1]
        if np.abs(distances / distances[-1] * numbers[-1] - numbers).max() > 0.3:
            warnings.warn(
                f"The slices of {about.description or 'a series'} in {os.path.dirname(first.path)} "
                "are unevenly spaced, so files may be missing. They are taken as evenly spaced.",
                stacklevel=2,
            )
    shape = (*first.size, numbers[-1] + 1)
    check_size(shape, first.path, volume=True)
    with reading(first.path):
        grid = Grid.of(shape, LPS_TO_RAS @ affine)
    files = {path: i for i, path in enumerate(dict.fromkeys(frame.path for frame in frames))}
    places = tuple((files[f.path], f.number, int(n)) for f, n in zip(frames, numbers, strict=True))
    return Series(tuple(files), places, grid, about, first.is_original)
