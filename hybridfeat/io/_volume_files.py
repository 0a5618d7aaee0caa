"""Volumes in one file: NIfTI, Analyze and MGH through nibabel; MetaImage and NRRD through ITK.

ITK reads NIfTI too, but it turns NaN, and the missing end of a truncated file, into zeros.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ._errors import ImageError, check_size, reading
from ._files import DATA_FILE_LINE, companions, kind_of
from ._grid import LPS_TO_RAS, Grid
from ._pixels import check_channel
from ._volume import Volume


@dataclass(frozen=True)
class VolumeFile(Volume):
    """A volume file, or one channel of a 4-D one."""

    files: tuple[str]
    grid: Grid
    n_channels: int
    channel: int | None = None

    @classmethod
    def open(cls, path: str) -> Self:
        """Read the header, and refuse a volume that is past the limit."""
        with reading(path):
            grid, n_channels = (_itk_header if kind_of(path) == "itk" else _nibabel_header)(path)
        check_size((*grid.shape, n_channels), path, volume=True)
        return cls((path,), grid, n_channels)

    def in_channel(self, channel: int | None) -> Self:
        check_channel(channel, self.n_channels, self.files[0])
        return replace(self, channel=channel)

    def _choice(self) -> Any:
        return self.channel or 0

    def _read(self) -> np.ndarray:
        (path,) = self.files
        if self.open(path).grid != self.grid:
            raise ImageError(f"{path} has changed since it was listed. Load it again.")
        with reading(path):
            stored = (_itk_voxels if kind_of(path) == "itk" else _nibabel_voxels)(path)
        if stored.dtype.kind not in "buif":
            raise ImageError(f"{path} holds {stored.dtype} values; pixels must be real numbers.")
        voxels = stored.reshape(*self.grid.shape, -1)[..., self.channel or 0]
        # The copy frees the other channels, and makes axial slices quick to take.
        return np.ascontiguousarray(self.grid.to_upright(voxels))

    def to_nifti(self, upright: np.ndarray) -> Any:
        """NIfTI has two affines, and viewers differ in which they trust, so both are copied."""
        import nibabel

        image, (path,) = super().to_nifti(upright), self.files
        if path.lower().endswith((".nii", ".nii.gz")):
            header = nibabel.load(path).header
            image.set_qform(header.get_qform(), int(header["qform_code"]))
            image.set_sform(header.get_sform(), int(header["sform_code"]))
            image.header["xyzt_units"] = header["xyzt_units"]
        return image


def _nibabel_header(path: str) -> tuple[Grid, int]:
    import nibabel

    image = nibabel.load(path)
    return Grid.of((*image.shape, 1)[:3], image.affine), int(np.prod(image.shape[3:]))


def _nibabel_voxels(path: str) -> np.ndarray:
    import nibabel
    from nibabel.openers import ImageOpener

    proxy = nibabel.load(path).dataobj
    layout = proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter
    with ImageOpener(proxy.file_like) as file:
        voxels = np.asarray(nibabel.arrayproxy.ArrayProxy(file, layout, mmap=False))
        while file.read(2**20):  # gzip verifies its checksum only at the end of the file.
            pass
    return voxels


@contextmanager
def _itk_reader(path: str) -> Iterator[Any]:
    """Give a reader of the file. On Windows ITK opens ASCII paths alone, so others are copied."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    if "".join([path, *companions(path)]).isascii():
        reader.SetFileName(path)
        yield reader
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(path, Path(folder, "volume" + Path(path).suffix)))
        for voxel_file in companions(path):
            shutil.copyfile(voxel_file, Path(folder, "voxels"))
            header = DATA_FILE_LINE.sub(r"\1 voxels", os.fsdecode(copy.read_bytes()))
            copy.write_bytes(os.fsencode(header + "\n"))
        reader.SetFileName(str(copy))
        yield reader


def _itk_header(path: str) -> tuple[Grid, int]:
    with _itk_reader(path) as reader:
        reader.ReadImageInformation()
    size, dimensions = reader.GetSize(), reader.GetDimension()
    steps = np.reshape(reader.GetDirection(), (dimensions, -1)) * reader.GetSpacing()
    affine, known = np.eye(4), min(3, dimensions)
    affine[:known, :known], affine[:known, 3] = steps[:3, :3], reader.GetOrigin()[:3]
    n_channels = reader.GetNumberOfComponents() * int(np.prod(size[3:]))
    return Grid.of((*size, 1)[:3], LPS_TO_RAS @ affine), n_channels


def _itk_voxels(path: str) -> np.ndarray:
    import SimpleITK

    with _itk_reader(path) as reader:
        image = reader.Execute()
    width, height, depth = (*image.GetSize(), 1)[:3]
    voxels = SimpleITK.GetArrayFromImage(image)
    voxels = voxels.reshape(-1, depth, height, width, image.GetNumberOfComponentsPerPixel())
    return voxels.transpose(3, 2, 1, 0, 4)
