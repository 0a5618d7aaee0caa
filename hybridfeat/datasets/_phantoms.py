"""Synthetic heads: lone slices, or whole scans with several sequences."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

import numpy as np
from PIL import Image

from ..io import (
    SEQUENCES,
    Grid,
    Scan,
    Slice,
    VolumeMask,
    VoxelArray,
    replacing,
    standard_name,
    write_csv,
)
from ._dataset import Dataset, Row, from_rows
from ._names import NORMAL, TUMOR
from ._rows import label_by_mask

_FIELD_OF_VIEW, _HEIGHT = 200.0, 120.0  # These are a scan's millimetres.
# These are the brightness of fluid, of the oedema around a tumour, and of its core. Brain is 0.4.
_CONTRASTS = {
    "flair": (0.1, 0.8, 0.7),
    "t2": (0.95, 0.7, 0.8),
    "t1c": (0.12, 0.32, 0.9),
    "t1": (0.12, 0.32, 0.24),
}


def make_phantoms(
    n_patients: int = 40,
    *,
    n_slices: int = 5,
    size: int = 128,
    modality: str | Sequence[str] | None = None,
    unit: str = "slice",
    random_state: int | np.random.RandomState | None = None,
) -> Dataset:
    """Draw synthetic heads with masks. Every second patient has a tumour; the others are healthy.

    A patient's slices share a skull, a brightness and a pattern of folds, so they resemble each
    other as real slices do. Phantoms serve demos and tests; scores on them say nothing about MRI.

    Parameters
    ----------
    n_patients, n_slices, size : int
        Each patient has ``n_slices`` slices of ``size`` x ``size`` pixels.
    modality : str or list of str, optional
        Any of "flair", "t2", "t1c" and "t1". Each patient is then a 3-D scan with these sequences,
        and a tumour fills only some of its slices. By default the slices are lone pictures, and a
        tumour shows in each.
    unit : {"slice", "scan"}
        With "scan", a row is a whole scan, by default in FLAIR and T1C, and everyone has a tumour.
        The label is "high" where the tumour's core takes up contrast agent, and "low" elsewhere.
        ``frame`` has an age, which goes with the label, and a sex and a site, which do not.
    random_state : int, optional

    Examples
    --------
    >>> data = make_phantoms(2, n_slices=12, size=64, modality=["flair", "t1c"], random_state=0)
    >>> data.images[0].scan.sequences, len(data)
    (('flair', 't1c'), 24)
    """
    from sklearn.utils import check_random_state

    for name, value, least in [
        ("n_patients", n_patients, 1),
        ("n_slices", n_slices, 1),
        ("size", size, 32),
    ]:
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name}={value!r} must be a whole number of at least {least}.")
    if unit not in ("slice", "scan"):
        raise ValueError(f'unit={unit!r} must be "slice" or "scan".')
    default = ["flair", "t1c"] if unit == "scan" else []
    asked = [modality] if isinstance(modality, str) else modality or default
    if not set(sequences := tuple(map(standard_name, asked))) <= set(SEQUENCES):
        raise ValueError(f"modality={modality!r} must be among {', '.join(SEQUENCES)}.")
    rng = check_random_state(random_state)
    rows: list[Row] = []
    for number in range(n_patients):
        patient, tumor = f"phantom{number:03d}", bool(number % 2)
        if unit == "scan":
            rows.append(_draw_case(rng, (n_slices, size, size), sequences, patient, number))
        elif sequences:
            scan = _draw_scan(rng, (n_slices, size, size), sequences, patient, tumor=tumor)
            rows += [label_by_mask(image, 1) for image in scan.slices()]
        else:
            rows += [
                {
                    "image": Slice(pixels, patient=patient).with_mask(mask),
                    "label": TUMOR if tumor else NORMAL,
                }
                for pixels, mask in _draw_slices(rng, n_slices, size, tumor=tumor)
            ]
    return from_rows(rows)


def _draw_case(
    rng: np.random.RandomState,
    shape: tuple[int, int, int],
    sequences: tuple[str, ...],
    patient: str,
    number: int,
) -> Row:
    is_high = bool(number % 2)
    return {
        "image": _draw_scan(rng, shape, sequences, patient, tumor=True, enhances=is_high),
        "label": "high" if is_high else "low",
        "age": round(rng.normal(58 if is_high else 48, 10)),
        "sex": str(rng.choice(["F", "M"])),
        "site": ["north", "south"][number // 2 % 2],
    }


def _draw_slices(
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


def _draw_scan(
    rng: np.random.RandomState,
    shape: tuple[int, int, int],
    sequences: tuple[str, ...],
    patient: str,
    *,
    tumor: bool,
    enhances: bool = True,
) -> Scan:
    from scipy.ndimage import gaussian_filter

    spacing = np.array([_HEIGHT, _FIELD_OF_VIEW, _FIELD_OF_VIEW]) / shape

    def field(millimetres: float) -> np.ndarray:
        noise = gaussian_filter(rng.standard_normal(shape), millimetres / spacing, mode="wrap")
        return (noise - noise.mean()) / noise.std()

    centres = [(np.arange(n) - (n - 1) / 2) * step for n, step in zip(shape, spacing, strict=True)]
    z, y, x = np.meshgrid(*map(np.add, centres, rng.uniform(-3, 3, 3), strict=True), indexing="ij")
    depth, length, width = rng.uniform([72, 80, 64], [80, 92, 78])
    head = np.sqrt((z / depth) ** 2 + (y / length) ** 2 + (x / width) ** 2) + 0.015 * field(30)
    brain = (head < 0.86) * (0.4 + 0.06 * np.tanh(1.5 * field(4)))
    fluid = np.sqrt((z / 25) ** 2 + (y / 22) ** 2 + ((abs(x) - 9) / 5) ** 2) < 1
    level, angle, distance, radius = rng.uniform([-15, 0, 15, 18], [15, 2 * np.pi, 32, 26])
    across = np.hypot(y - distance * np.sin(angle), x - distance * np.cos(angle))
    lesion = np.hypot(z - level, across) * (1 + 0.1 * field(12)) / radius
    mask = (lesion < 1) & tumor
    grid, volumes = Grid.of_upright(shape, spacing), {}
    for name, contrasts in _CONTRASTS.items():  # All are drawn, so that a seed gives one head.
        contrasts = _CONTRASTS["t1"] if name == "t1c" and not enhances else contrasts
        image = np.where((head > 0.92) & (head < 1), 0.9, brain)
        for region, brightness in zip([fluid, mask, mask & (lesion < 0.6)], contrasts, strict=True):
            image[region] = brightness
        image = np.abs(gaussian_filter(image, 1 / spacing) + rng.normal(0, 0.015, shape))
        volumes[name] = VoxelArray((rng.uniform(500, 1500) * image).astype(np.int16), grid)
    drawn = VolumeMask(VoxelArray(mask, grid), grid)
    return Scan(sequences, tuple(volumes[name] for name in sequences), drawn, patient)


def write_phantoms(folder: Path, slices: Dataset) -> None:
    """Write the demo's files: ``phantoms/``, ``volume.nii.gz``, ``scans/`` and ``cohort/``."""
    import nibabel

    table = slices.frame[["label", "patient"]].assign(path="", mask="")
    for row, image in enumerate(slices.images):
        for column, pixels in {"path": image.source, "mask": image.mask}.items():
            table.loc[row, column] = name = f"{row}.png" if column == "path" else f"{row}_mask.png"
            with replacing(folder / "phantoms" / name) as temporary:
                Image.fromarray(pixels).save(temporary)
    write_csv(table, folder / "phantoms" / "manifest.csv")
    voxels = np.stack([image.source for image in make_phantoms(2, random_state=1).images]).T
    files = {"volume": nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]))}
    whole = make_phantoms(8, n_slices=12, size=96, modality=["flair", "t2", "t1c"], random_state=2)
    cohort = make_phantoms(12, n_slices=8, size=48, unit="scan", random_state=3)
    clinical = cohort.frame[["patient", "label", "age", "sex", "site"]]
    write_csv(clinical.rename(columns={"label": "grade"}), folder / "cohort" / "clinical.csv")
    scans = [("scans", scan) for scan in dict.fromkeys(image.scan for image in whole.images)]
    for parent, scan in [*scans, *(("cohort", scan) for scan in cohort.images)]:
        stem = f"{parent}/{scan.patient}/{scan.patient}"
        files |= {f"{stem}_{name}": scan.to_nifti(name) for name in scan.sequences}
        files[f"{stem}_seg"] = nibabel.Nifti1Image(np.uint8(scan.mask), scan.grid.affine)
    for name, volume in files.items():
        with replacing(folder / f"{name}.nii.gz") as temporary:
            nibabel.save(volume, temporary)
