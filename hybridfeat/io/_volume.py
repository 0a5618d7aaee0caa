"""``Volume``: a lazy reference to one 3-D image, and its kinds that read no header."""

import hashlib
import os
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from ._errors import ImageError, check_size
from ._files import file_digest
from ._grid import PLANES, Grid, sections
from ._pictures import read_picture, read_picture_mask
from ._pixels import fill_gaps, normalise, pick_channel

CACHE_BYTES = 512 * 2**20


def array_digest(array: np.ndarray) -> str:
    return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


class Volume(ABC):
    """Voxels on a grid, which are read when they are needed. A subclass is a frozen dataclass."""

    grid: Grid
    files: tuple[str, ...]

    @abstractmethod
    def _read(self) -> np.ndarray:
        """Give the voxels in upright order."""

    def voxels(self) -> np.ndarray:
        """Give the voxels (head, back, left), which other callers share and must not change."""
        return _recently_read(self)

    def digest(self) -> str:
        """Give text that changes whenever the voxels do, without decoding them."""
        return f"{''.join(map(file_digest, self.files))} {self._choice()} {self.grid}"

    def _choice(self) -> Any:
        """Give whatever else, beside the files' content, decides the voxels."""
        return None

    @property
    def path(self) -> str | None:
        """The file, the folder of several files, or None for an array."""
        files = self.files
        return os.path.dirname(files[0]) if len(files) > 1 else next(iter(files), None)

    @property
    def acquired_plane(self) -> str | None:
        """The plane in which the slices were taken, if their thickness shows it."""
        spacing = self.grid.spacing
        thick = spacing.max() >= 2 * np.median(spacing)
        return self.grid.plane_across(int(spacing.argmax())) if thick else None

    def section(self, plane: str, number: int | None, name: str) -> np.ndarray:
        """Give the slice with the file's own ``number``, stretched so that pixels are square."""
        plane = self.grid.plane_to_cut(plane)
        numbers = self.grid.slice_numbers(plane)
        if (number is None and len(numbers) > 1) or (number or 0) not in numbers:
            raise ImageError(
                f"{name}: the file is a volume of {len(numbers)} slices. "
                "Get them with read_volume or load_dataset."
            )
        pixels = sections(self.voxels(), plane)[numbers.index(number or 0)]
        spacing = np.delete(self.grid.upright.spacing, PLANES.index(plane))
        height, width = (round(side) for side in pixels.shape * spacing / spacing.min())
        check_size((height, width), name)
        if (height, width) == pixels.shape:
            return pixels
        if pixels.dtype == bool:
            picture, method = Image.fromarray(pixels), Image.Resampling.NEAREST
        else:  # Hot pixels are clipped first, because stretching would make many of a few.
            picture, method = Image.fromarray(normalise(pixels, name)), Image.Resampling.BILINEAR
        return np.asarray(picture.resize((width, height), method))

    def to_nifti(self, upright: np.ndarray) -> Any:
        """Give values for this volume's voxels as a nibabel image, stored as the volume is."""
        import nibabel

        image = nibabel.Nifti1Image(self.grid.to_stored(upright), self.grid.affine)
        image.set_qform(self.grid.affine, "scanner")
        image.set_sform(self.grid.affine, "scanner")
        image.header.set_xyzt_units("mm")
        return image

    def on_grid(self, grid: Grid) -> Volume:
        """Give this volume on another grid, placed by the two affines."""
        return self if grid == self.grid else _Resampled(self, grid)


# A volume larger than half the cache is charged half, so that it too is decompressed once.
@cached(
    LRUCache(CACHE_BYTES, lambda voxels: min(voxels.nbytes, CACHE_BYTES // 2)),
    key=lambda volume: volume.digest(),
    condition=threading.Condition(),
)
def _recently_read(volume: Volume) -> np.ndarray:
    return fill_gaps(volume._read())


def resample(voxels: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """Interpolate upright voxels linearly onto another grid. A mask takes the nearest voxel."""
    from scipy.ndimage import affine_transform

    if source.has_voxels_of(target):
        return voxels
    matrix = np.linalg.solve(source.upright.affine, target.upright.affine)
    place = {"matrix": matrix, "output_shape": target.upright.shape, "mode": "grid-constant"}
    if voxels.dtype == bool:
        return affine_transform(voxels, order=0, **place)
    return affine_transform(voxels.astype(np.float32), order=1, cval=min(0, voxels.min()), **place)


@dataclass(frozen=True)
class _Resampled(Volume):
    original: Volume
    grid: Grid

    @property
    def files(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.original.files

    def digest(self) -> str:
        return f"{self.original.digest()} on {self.grid}"

    def _read(self) -> np.ndarray:
        return resample(self.original.voxels(), self.original.grid, self.grid)


class VoxelArray(Volume):
    """A volume that is in memory. It keeps a copy of ``stored``, whose axes are the grid's."""

    files = ()

    def __init__(self, stored: np.ndarray, grid: Grid) -> None:
        self._stored, self.grid = np.array(stored), grid
        self._digest = f"{array_digest(self._stored)} {grid}"

    def digest(self) -> str:
        return self._digest

    def _read(self) -> np.ndarray:
        return self.grid.to_upright(self._stored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VoxelArray) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


@dataclass(frozen=True)
class PictureStack(Volume):
    """Axial pictures from the feet to the head, with a nominal spacing.

    Pictures carry no geometry. Their pixels count as 1 mm, and the stack as 160 mm high, with at
    most 7.5 mm from one picture to the next.
    """

    files: tuple[str, ...]
    channel: int | None = None
    are_masks: bool = False

    @cached_property
    def grid(self) -> Grid:  # type: ignore[override]
        shape = len(self.files), *read_picture(self.files[0]).shape[:2]
        return Grid.of_upright(shape, (min(160 / len(self.files), 7.5), 1, 1))

    def _choice(self) -> Any:
        return self.channel, self.are_masks

    def _read(self) -> np.ndarray:
        pictures = [
            read_picture_mask(file)
            if self.are_masks
            else pick_channel(read_picture(file), self.channel, file)
            for file in self.files
        ]
        if len({picture.shape for picture in pictures}) > 1:
            raise ImageError(f"The pictures in {self.path} differ in size, so they are no scan.")
        return np.stack(pictures)
