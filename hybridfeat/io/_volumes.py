"""Readers of volumes, which all end in one orientation.

A volume's axes run towards the patient's head, back and left. So an axial slice has the face
at the top and the patient's left on the right, as radiologists view it.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from ._errors import ImageError, check_size, reading
from ._files import file_digest, kind_of
from ._pixels import to_grey

PLANES = ("axial", "coronal", "sagittal")
CACHE_BYTES = 512 * 2**20

Files = tuple[str, ...]  # one volume file, or the files of a DICOM series in order


@dataclass(frozen=True)
class Header:
    """A volume as stored. ``steps[:, i]`` is a voxel along axis i, in mm: left, back, head."""

    shape: tuple[int, ...]
    steps: np.ndarray
    origin: np.ndarray
    channels: int
    read: Callable[[], np.ndarray]  # gives (*shape, channels)

    def axes(self) -> list[int]:
        """Give the stored axes that run most nearly to the head, the back and the left."""
        closeness = np.abs(self.steps[::-1] / np.linalg.norm(self.steps, axis=0))
        axes = [0, 0, 0]
        for _ in range(3):
            direction, axis = np.unravel_index(closeness.argmax(), (3, 3))
            axes[direction] = int(axis)
            closeness[direction, :] = closeness[:, axis] = -1
        return axes

    def agrees_with(self, other: "Header") -> bool:
        """Tell whether two volumes lie on one grid.

        Stored the same way round, they do wherever they claim to be: origins are often wrong. If
        not, only their places can show that neither header is a mere default.
        """
        a, b = (h.steps / np.linalg.norm(h.steps, axis=0) for h in (self, other))
        here, there = (h.origin + h.steps @ (np.array(h.shape) - 1) / 2 for h in (self, other))
        near = np.linalg.norm(here - there) < 2 * np.linalg.norm(self.steps)
        return self.canonical_shape() == other.canonical_shape() and bool(
            near or np.allclose(a, b, atol=0.1)
        )

    def canonical_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes())


@dataclass(frozen=True)
class Volume:
    """Voxels (head, back, left, channel), with the spacing of the first three axes."""

    voxels: np.ndarray
    spacing: np.ndarray

    def section(self, plane: str, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Give one upright section (H, W, channel), and the height and width of its pixels."""
        axis = PLANES.index(plane)
        pixels = np.moveaxis(self.voxels, axis, 0)[index]
        return pixels[::-1] if axis else pixels, np.delete(self.spacing, axis)


def read_header(files: Files) -> Header:
    """Read a volume's geometry, and refuse it if it is past the limit."""
    with reading(files[0]):
        header = _nifti_header(files[0]) if kind_of(files[0]) == "nifti" else _itk_header(files)
        if not abs(np.linalg.det(header.steps)) > 0:
            raise ValueError("its header gives no usable voxel size or direction")
    check_size((*header.shape, header.channels), files[0], volume=True)
    return header


def _stamp(files: Files) -> tuple[str, ...]:
    return tuple(map(file_digest, files))


# A volume larger than half the cache is charged half, so that it too is decompressed once.
@cached(
    LRUCache(CACHE_BYTES, lambda volume: min(volume.voxels.nbytes, CACHE_BYTES // 2)),
    key=_stamp,
    condition=threading.Condition(),
)
def load_volume(files: Files) -> Volume:
    """Decompress a volume, or find it among the latest ones."""
    header = read_header(files)
    with reading(files[0]):
        stored = header.read()
    axes = header.axes()
    backwards = [i for i, axis in enumerate(axes) if header.steps[2 - i, axis] < 0]
    voxels = np.flip(stored.transpose(*axes, 3), tuple(backwards))
    return Volume(voxels, np.linalg.norm(header.steps, axis=0)[axes])


def _nifti_header(path: str) -> Header:
    # ITK's NIfTI reader turns NaN, and the missing end of a truncated file, into zeros.
    import nibabel

    image = nibabel.load(path, mmap=False)
    shape = (*image.shape, 1)[:3]
    affine = image.affine[:3] * [[-1], [-1], [1]]  # NIfTI counts to the right and the front
    steps, origin = affine[:, :3], affine[:, 3]
    channels = int(np.prod(image.shape[3:]))
    return Header(
        shape, steps, origin, channels, lambda: np.asarray(image.dataobj).reshape(*shape, -1)
    )


def itk_reader(path: str) -> Any:
    """Give a SimpleITK reader that has read the file's header."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(path)
    if kind_of(path) == "dicom":
        reader.SetImageIO("GDCMImageIO")
    reader.ReadImageInformation()
    return reader


def _itk_header(files: Files) -> Header:
    first = itk_reader(files[0])
    size, dimensions = first.GetSize(), first.GetDimension()
    steps = np.eye(max(3, dimensions))
    steps[:dimensions, :dimensions] = np.reshape(first.GetDirection(), (dimensions, -1))
    steps[:, :dimensions] *= first.GetSpacing()
    steps = steps[:3, :3]
    shape = (*size, 1)[:3]
    if len(files) > 1:
        span = np.subtract(itk_reader(files[-1]).GetOrigin(), first.GetOrigin())
        steps[:, 2] = span / (len(files) - 1) if span.any() else steps[:, 2]
        shape = (*shape[:2], len(files))
    colour = kind_of(files[0]) == "dicom"  # there, components are RGB and not sequences
    channels = 1 if colour else first.GetNumberOfComponents() * int(np.prod(size[3:]))
    origin = np.array((*first.GetOrigin(), 0)[:3])
    return Header(
        shape,
        steps,
        origin,
        channels,
        lambda: np.concatenate([_itk_voxels(f, colour) for f in files], 2),
    )


def _itk_voxels(path: str, colour: bool) -> np.ndarray:
    import SimpleITK

    with reading(path):
        image = itk_reader(path).Execute()
    width, height, depth = (*image.GetSize(), 1)[:3]
    components = image.GetNumberOfComponentsPerPixel()
    voxels = SimpleITK.GetArrayFromImage(image)
    if colour and components > 1:
        voxels, components = to_grey(voxels.reshape(-1, width, components)), 1
    voxels = voxels.reshape(-1, depth, height, width, components)
    return voxels.transpose(3, 2, 1, 0, 4).reshape(width, height, depth, -1)


def check_plane(plane: str) -> None:
    if plane not in PLANES:
        raise ValueError(f"plane={plane!r} is not one of {', '.join(PLANES)}.")


def check_channel(channel: int | None, channels: int, name: str) -> None:
    """Refuse a missing or impossible choice among a volume's channels."""
    if (channel is None and channels > 1) or not 0 <= (channel or 0) < channels:
        raise ImageError(
            f"{name} has {channels} channel(s), so modality must be the number of one, "
            f"from 0 to {channels - 1}."
        )
