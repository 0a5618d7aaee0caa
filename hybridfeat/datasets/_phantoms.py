"""Synthetic head slices."""

from numbers import Integral
from pathlib import Path

import numpy as np
from PIL import Image

from ..io import Slice
from ..io._output import replacing, write_csv
from ._dataset import Dataset, from_rows
from ._names import NORMAL, TUMOR


def make_phantoms(
    n_patients: int = 40,
    *,
    n_slices: int = 5,
    size: int = 128,
    random_state: int | np.random.RandomState | None = None,
) -> Dataset:
    """Draw synthetic slices with masks. Every second patient has a tumour in each slice.

    A patient's slices share a skull, a brightness and a pattern of folds, so they resemble each
    other as real slices do. Phantoms serve demos and tests; scores on them say nothing about MRI.
    """
    from sklearn.utils import check_random_state

    for name, value, least in [
        ("n_patients", n_patients, 1),
        ("n_slices", n_slices, 1),
        ("size", size, 32),
    ]:
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name}={value!r} must be a whole number of at least {least}.")
    rng = check_random_state(random_state)
    return from_rows(
        [
            {
                "image": Slice(pixels).with_mask(mask),
                "label": TUMOR if patient % 2 else NORMAL,
                "patient": f"phantom{patient:03d}",
            }
            for patient in range(n_patients)
            for pixels, mask in _patient(rng, n_slices, size, tumor=bool(patient % 2))
        ]
    )


def _patient(
    rng: np.random.RandomState, n_slices: int, size: int, *, tumor: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    from scipy.ndimage import gaussian_filter

    def field(scale: float) -> np.ndarray:
        noise = gaussian_filter(rng.standard_normal((size, size)), scale * size, mode="wrap")
        return (noise - noise.mean()) / noise.std()

    y, x = np.meshgrid(
        *(np.linspace(-1, 1, size) + rng.uniform(-0.04, 0.04, (2, 1))), indexing="ij"
    )
    height, width, tissue = rng.uniform([0.8, 0.64, 0.36], [0.92, 0.78, 0.46])
    folds, outline = field(0.02), field(0.15)
    angle, distance, radius = rng.uniform([0, 0.15, 0.13], [2 * np.pi, 0.35, 0.22])
    slices = []
    for level in np.linspace(-1, 1, n_slices + 2)[1:-1]:
        head = np.hypot(y / height, x / width) * (1 + 0.1 * level**2) + 0.015 * outline
        image = (head < 0.86) * (tissue + 0.08 * np.tanh(1.5 * folds + field(0.02)))
        image[(head > 0.92) & (head < 1)] = 0.9
        image[np.hypot(y / (0.22 - 0.08 * level), (abs(x) - 0.09) / 0.05) < 1] = 0.12
        lesion = np.hypot(y - distance * np.sin(angle), x - distance * np.cos(angle))
        mask = (lesion * (1 + 0.12 * field(0.06)) < radius * (1 - 0.3 * level**2)) & tumor
        image[mask] = (0.75 + 0.08 * field(0.01))[mask]
        image = np.abs(gaussian_filter(image, size / 200) + rng.normal(0, 0.015, image.shape))
        slices.append(((255 * image.clip(0, 1)).astype(np.uint8), mask))
    return slices


def write_phantoms(data: Dataset, folder: Path) -> None:
    """Write phantoms as ``phantoms/``, with a manifest, and new ones as ``volume.nii.gz``."""
    import nibabel

    table = data.frame[["label", "patient"]].assign(path="", mask="")
    for row, image in enumerate(data.images):
        for column, pixels in {"path": image.source, "mask": image.mask}.items():
            table.loc[row, column] = name = f"{row}.png" if column == "path" else f"{row}_mask.png"
            with replacing(folder / "phantoms" / name) as temporary:
                Image.fromarray(pixels).save(temporary)
    write_csv(table, folder / "phantoms" / "manifest.csv")
    voxels = np.stack([image.source for image in make_phantoms(2, random_state=1).images]).T
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1])), folder / "volume.nii.gz")
