"""``Slice``, the lazy reference to one image, and the functions that make it from files."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ._dicom import find_series
from ._errors import ImageError, check_size
from ._files import file_digest, kind_of, list_files
from ._head import cut, head_box
from ._pictures import read_mat, read_picture
from ._pixels import check_picture, normalise, to_grey
from ._volumes import PLANES, Files, check_channel, check_plane, load_volume, read_header

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Slice:
    """A reference to one image, which is read when it is needed.

    ``np.asarray(s)`` gives its pixels: float32, (H, W), in [0, 1].

    Parameters
    ----------
    source : path, array, or tuple of paths
        A picture, a volume file, the pixels themselves, or the files of a DICOM series.
    index : int, optional
        The slice's number within a volume.
    plane : {"axial", "coronal", "sagittal"}
        The plane in which ``index`` counts.
    channel : int, optional
        One channel of a 4-D volume or of a colour picture.
    mask_source : Slice, optional
        Where the lesion mask is. ``with_mask`` sets it.
    crop : bool
        Whether image and mask are cut to the square around the head.
    view : int
        0 to 3 are quarter turns anticlockwise; 4 to 7 are the same after a left-right flip.
    """

    source: Any
    index: int | None = None
    plane: str = "axial"
    channel: int | None = None
    mask_source: "Slice | None" = None
    crop: bool = False
    view: int = 0
    _position: int | None = None  # in X, for messages about an array

    def __post_init__(self) -> None:
        if isinstance(self.source, str | os.PathLike):
            object.__setattr__(self, "source", os.path.abspath(os.path.expanduser(self.source)))

    @property
    def files(self) -> Files:
        """The files that hold the pixels; none for an array."""
        if isinstance(self.source, np.ndarray):
            return ()
        return (self.source,) if isinstance(self.source, str) else self.source

    @property
    def path(self) -> str | None:
        """The file, the folder of a DICOM series, or None for an array."""
        files = self.files
        return os.path.dirname(files[0]) if len(files) > 1 else next(iter(files), None)

    @property
    def mask(self) -> np.ndarray | None:
        """The lesion mask as booleans in the shape of the image, or None."""
        if self.mask_source is None:
            return None
        image, mask = self._whole(), self.mask_source.as_mask()
        if mask.shape != image.shape:
            raise ImageError(
                f"The mask {self.mask_source.name} is {mask.shape}, but its image {self.name} "
                f"is {image.shape}. They must have one size."
            )
        return self._framed(mask, image)

    def with_mask(self, mask: "Slice | PathLike | np.ndarray") -> "Slice":
        """Attach a mask, in which any non-zero value is lesion."""
        return replace(self, mask_source=mask if isinstance(mask, Slice) else Slice(mask))

    def without_mask(self) -> "Slice":
        """Give the same image with no mask."""
        return replace(self, mask_source=None)

    def turned(self, view: int) -> "Slice":
        """Give one of the eight flips and quarter turns of this image."""
        turns = view + (-self.view if view >= 4 else self.view)
        return replace(self, view=turns % 4 + ((self.view ^ view) & 4))

    @property
    def name(self) -> str:
        """The image as messages call it."""
        name = self.path or (
            "an array" if self._position is None else f"image {self._position} of X"
        )
        return name if self.index is None else f"{name} (slice {self.index})"

    def stored(self, *, mask: bool = False) -> np.ndarray:
        """Give the grey values as the file stores them, before scaling, cropping or turning."""
        kind = kind_of(self.files[0]) if self.files else "array"
        if kind in ("nifti", "itk", "dicom"):
            return self._section(mask)
        if kind == "mat":
            pixels = read_mat(self.source, "tumorMask" if mask else "image")
        else:
            pixels = self.source if kind == "array" else read_picture(self.source, mask=mask)
        check_picture(pixels, self.name)
        if self.channel is None:
            return to_grey(pixels)
        pixels = np.atleast_3d(pixels)
        check_channel(self.channel, pixels.shape[2], self.name)
        return pixels[..., self.channel]

    def as_mask(self) -> np.ndarray:
        """Read this image as a mask."""
        return self.stored(mask=True) > 0

    def _section(self, mask: bool) -> np.ndarray:
        volume = load_volume(self.files)
        *shape, channels = volume.voxels.shape
        check_channel(self.channel, channels, self.name)
        plane = _own_plane(shape) or self.plane
        count = shape[PLANES.index(plane)]
        if (self.index is None and count > 1) or not 0 <= (self.index or 0) < count:
            raise ImageError(
                f"{self.name}: the file is a volume of {count} slices. "
                "Get them with read_volume or load_dataset."
            )
        pixels, spacing = volume.section(plane, self.index or 0)
        pixels = pixels[..., self.channel or 0]
        check_picture(pixels, self.name)
        height, width = (round(side) for side in pixels.shape * spacing / spacing.min())
        if (height, width) == pixels.shape:
            return pixels
        check_size((height, width), self.name)
        # Hot pixels are clipped first: stretching would make many of a few.
        values = pixels.astype(np.float32) if mask else normalise(pixels, self.name)
        method = Image.Resampling.NEAREST if mask else Image.Resampling.BILINEAR
        return np.asarray(Image.fromarray(values).resize((width, height), method))

    def _whole(self) -> np.ndarray:
        return normalise(self.stored(), self.name)

    def _framed(self, values: np.ndarray, image: np.ndarray) -> np.ndarray:
        return turn(cut(values, head_box(image)) if self.crop else values, self.view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        image = self._whole()
        return np.asarray(self._framed(image, image), dtype)

    def _identity(self) -> tuple[Any, ...]:
        return self.files or _array_digest(self.source), self._choice(), self.mask_source

    def _choice(self) -> tuple[Any, ...]:
        index = None if self.index is None else int(self.index)
        return index, self.plane, self.channel, self.crop, self.view

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slice) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"Slice({self.name})"


def turn(values: np.ndarray, view: int) -> np.ndarray:
    """Give one of the eight views of an array."""
    return np.rot90(values[:, ::-1] if view >= 4 else values, view).copy() if view else values


def content_keys(slices: Iterable[Slice]) -> list[str]:
    """Give each image a key that changes whenever its pixels do, without decoding it."""
    sources: dict[Any, str] = {}
    keys = []
    for image in slices:
        source = image.files or id(image.source)
        if source not in sources:
            sources[source] = "".join(map(file_digest, image.files)) or _array_digest(image.source)
        keys.append(hashlib.sha256(f"{sources[source]}{image._choice()}".encode()).hexdigest()[:40])
    return keys


def _array_digest(array: np.ndarray) -> str:
    return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


def _own_plane(shape: Iterable[int]) -> str | None:
    """A volume one voxel thick is a picture, in whichever plane it lies."""
    return next((plane for plane, side in zip(PLANES, shape, strict=True) if side == 1), None)


def volume_slices(files: Files, plane: str, channel: int | None) -> list[Slice]:
    """List the slices of one volume from its header alone."""
    header = read_header(files)
    check_channel(channel, header.channels, files[0])
    shape = header.canonical_shape()
    count = 1 if _own_plane(shape) else shape[PLANES.index(plane)]
    source = files if len(files) > 1 else files[0]
    return [Slice(source, index, plane, channel) for index in range(count)]


def read_image(path: PathLike) -> np.ndarray:
    """Read a picture, a single DICOM image or a figshare ``.mat`` file.

    Returns a grey float32 array (H, W), scaled to [0, 1] by its own range.
    """
    return np.asarray(Slice(path))


def read_volume(
    path: PathLike, *, plane: str = "axial", modality: int | None = None
) -> list[Slice]:
    """List the slices of a NIfTI, MetaImage, NRRD or DICOM file, or of a DICOM folder.

    Axial slices run from the feet to the head, coronal ones from front to back, and sagittal
    ones from right to left, however the file stores them. Pixels are made square. ``modality``
    is the channel of a 4-D volume. The series of a folder follow one another; ``load_dataset``
    tells them apart.
    """
    check_plane(plane)
    if not isinstance(modality, int | None):
        raise ValueError(f"modality={modality!r} must be the number of a channel, from 0.")
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.isdir(path):
        if kind_of(path) not in ("nifti", "itk", "dicom"):
            raise ImageError(f"{path} is not a NIfTI, MetaImage, NRRD or DICOM file.")
        return volume_slices((path,), plane, modality)
    series = find_series(list_files(path))
    if not series:
        raise ImageError(f"{path} holds no DICOM files. Use load_dataset for other folders.")
    return [image for one in series for image in volume_slices(one.files, plane, modality)]
