"""Heat maps as pictures and as volumes in a folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..engine import resize
from ..io import PathLike, Slice, replacing, rows_by_scan, stem_of
from ..prediction import heat_maps, locate, maps_to_nifti, takes_scans

_ORANGE = np.array([1, 0.35, 0], np.float32)


def first_sequence(image: Slice) -> np.ndarray:
    """Give the pixels (H, W) that stand for an image in a picture."""
    return np.asarray(image.by_sequence()[0])


def overlay(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Tint a grey image (H, W) orange where the heat is high. Gives RGB in [0, 1]."""
    if np.ndim(heat) != 2:
        raise ValueError(f"heat has the shape {np.shape(heat)}. Pass one map, as in locate(X)[0].")
    tint = 0.6 * resize(np.array(heat, np.float32), pixels.shape)[0, 0].numpy().clip(0, 1)
    return (((1 - tint) * pixels)[..., None] + tint[..., None] * _ORANGE).clip(0, 1)


def write_heat_maps(model: Any, images: Sequence[Any], folder: PathLike) -> None:
    """Write ``<row>_<name>[_<slice>].png`` for each image, and ``<row>_<name>.nii.gz`` per scan.

    A scan's row is that of its first slice. A scan model's whole scans get only the volume.
    """
    if takes_scans(model):
        for row, scan in enumerate(images):
            with replacing(
                Path(folder, f"{_name(row, scan.patient or scan.path)}.nii.gz")
            ) as temporary:
                locate(model, scan).to_filename(temporary)
        return
    for scan, rows in rows_by_scan(images).items():
        own, kept = [images[row] for row in rows], []
        for row, image, heat in zip(rows, own, heat_maps(model, own), strict=True):
            ending = ".png" if image.index is None else f"_{image.index}.png"
            picture = Image.fromarray(np.uint8(255 * overlay(first_sequence(image), heat)))
            with replacing(Path(folder, _name(row, image.path) + ending)) as temporary:
                picture.save(temporary, compress_level=1)
            kept += [(image, heat)] if scan else []
        if scan:
            with replacing(Path(folder, f"{_name(rows[0], scan.path)}.nii.gz")) as temporary:
                maps_to_nifti(scan, kept).to_filename(temporary)


def _name(row: int, path: str | None) -> str:
    stem = re.sub(r"[^\w-]+", "-", stem_of(path or ""))
    return f"{row:05d}_{stem[:60]}"
