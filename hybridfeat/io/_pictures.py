"""Readers of single pictures: common formats, TIFF and figshare ``.mat``."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from ._errors import MAX_PIXELS, ImageError, check_size, reading
from ._masks import check_not_filled, drawn_in_picture

_JPEG_MAGIC = b"\xff\xd8"
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_picture(path: str) -> np.ndarray:
    """Decode a picture, upright, as (H, W) or (H, W, C) in its stored type."""
    with reading(path), open(path, "rb") as file:
        if (start := file.read(26))[:4] in _TIFF_MAGIC:
            return _read_tiff(path)
        try:
            image = Image.open(file)
        except Image.DecompressionBombError:
            raise ImageError(
                f"{path} is too large: past the limit of {MAX_PIXELS:,} pixels per picture."
            ) from None
        except Image.UnidentifiedImageError:
            raise ValueError("it is not a picture in a known format") from None
        check_size(image.size, path)
        if image.format == "PNG" and start[24] == 16 and start[25]:
            import imagecodecs  # Pillow keeps only 8 bits of a 16-bit colour PNG.

            return imagecodecs.png_decode(Path(path).read_bytes())
        return pil_pixels(image)


def read_picture_mask(path: str) -> np.ndarray:
    """Decode a picture as a mask: booleans (H, W)."""
    pixels = read_picture(path)
    with open(path, "rb") as file:
        is_jpeg = file.read(2) == _JPEG_MAGIC
    return check_not_filled(drawn_in_picture(pixels, is_jpeg=is_jpeg), path)


def pil_pixels(image: Image.Image) -> np.ndarray:
    """Give a PIL image's values without clipping 16-bit or float ones."""
    if image.getexif():
        image = ImageOps.exif_transpose(image)
    if image.mode not in ("1", "L", "LA", "RGB", "RGBA", "F") and not image.mode.startswith("I"):
        image = image.convert("RGBA")
    return np.asarray(image)


def _read_tiff(path: str) -> np.ndarray:
    import tifffile  # Pillow reads neither float64 nor colour deeper than 8 bits

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        check_size((page.imagelength, page.imagewidth), path)
        check_size(page.shape, path, volume=True)
        if sum(not other.is_reduced for other in tiff.pages) > 1:
            raise ImageError(f"{path} has several pages. Save them apart, or as a NIfTI volume.")
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            pixels = page.colormap.T[pixels.astype(int)]
        elif page.photometric in (tifffile.PHOTOMETRIC.MINISWHITE, tifffile.PHOTOMETRIC.SEPARATED):
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        orientation = int(page.tags.valueof("Orientation", 1))
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return np.flip(pixels, [(), (1,), (0, 1), (0,)][(orientation - 1) % 4])


def read_mat(path: str, field: str) -> np.ndarray:
    """Read one field of a figshare file's ``cjdata``, the way round that MATLAB shows it."""
    import h5py

    with reading(path):
        if not h5py.is_hdf5(path):
            raise ValueError("it is not a MATLAB v7.3 file with a cjdata record")
        with h5py.File(path, "r") as file:
            stored = file[f"cjdata/{field}"]
            check_size(stored.shape, path)
            return stored[()].T
