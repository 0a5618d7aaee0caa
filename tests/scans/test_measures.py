"""Size, shape, place and intensity against ellipsoids, whose values are known."""

import nibabel
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import elliprg

import hybridfeat as hf

TURNED = Rotation.from_euler("xyz", [25, -40, 70], degrees=True).as_matrix()
FLIPPED = np.array([[0, -1, 0], [0, 0, 1], [1, 0, 0]])
SHEARED = np.array([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]])


def ellipsoid_scan(folder, spacing, axes=None, radii=(24, 18, 15), centre=(0, 0, 0), gain=1):
    """Write a round head with an ellipsoid in it. ``axes`` are the directions of the voxels."""
    steps = (np.eye(3) if axes is None else axes) * spacing
    shape = np.ceil(110 / np.array(spacing)).astype(int)
    affine = nibabel.affines.from_matvec(steps, -steps @ (shape - 1) / 2)
    places = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    radius = np.linalg.norm((places - centre) / radii, axis=-1)
    voxels = np.random.default_rng(0).uniform(90, 110, shape)
    voxels *= np.linalg.norm(places, axis=-1) < 52
    voxels[radius < 1], voxels[radius < 0.78] = 150, 130
    folder.mkdir(exist_ok=True)
    for name, values in {"flair": np.float32(gain * voxels), "seg": np.uint8(radius < 1)}.items():
        nibabel.save(nibabel.Nifti1Image(values, affine), folder / f"{name}.nii")
    return hf.read_scan(folder / "flair.nii", mask=folder / "seg.nii")


def measure(scan, *blocks):
    features = hf.ScanFeatures(blocks=blocks).set_output(transform="pandas")
    return features.fit_transform([scan]).iloc[0]


@pytest.mark.parametrize(
    ("spacing", "axes"),
    [
        ((1.2, 1.2, 1.2), None),
        ((0.9, 0.9, 5), None),
        ((4, 1, 1.3), FLIPPED),
        ((1, 1.5, 3), TURNED),
        ((1.2, 1.2, 3), SHEARED),
    ],
)
def test_size_and_form_are_an_ellipsoids(tmp_path, spacing, axes):
    found = measure(ellipsoid_scan(tmp_path, spacing, axes), "shape")
    a, b, c = 24, 18, 15
    volume, surface = (
        4 / 3 * np.pi * a * b * c,
        4 * np.pi * a * b * c * elliprg(a**-2, b**-2, c**-2),
    )
    expected = {
        "volume_mm3": volume,
        "surface_mm2": surface,
        "longest_diameter_mm": 2 * a,
        "major_axis_mm": 2 * a,
        "middle_axis_mm": 2 * b,
        "minor_axis_mm": 2 * c,
        "sphericity": (36 * np.pi * volume**2) ** (1 / 3) / surface,
        "elongation": b / a,
        "flatness": c / a,
        "solidity": 1,
        "ellipsoid_fill": 1,
        "main_piece": 1,
    }
    assert {name: found[f"shape_{name}"] for name in expected} == pytest.approx(expected, rel=0.04)
    assert found["shape_margin_fluctuation"] < 0.03


@pytest.mark.parametrize("axes", [None, FLIPPED])
def test_place_is_from_the_brains_centre(tmp_path, axes):
    scan = ellipsoid_scan(tmp_path, (1.5, 2, 2.5), axes, (10, 10, 10), centre=(-20, 12, 8))
    found = measure(scan, "shape")
    names = ["shape_left_mm", "shape_back_mm", "shape_up_mm", "shape_across_midline"]
    assert found[names].tolist() == pytest.approx([20, -12, 8, 0], abs=1)


def test_intensities_are_relative_to_the_brain(tmp_path):
    found = measure(ellipsoid_scan(tmp_path / "a", (1.5, 1.5, 1.5)), "intensity", "texture")
    names = [f"flair_intensity_{name}" for name in ("core_p50", "rim_p50", "margin_p50")]
    assert found[names].tolist() == pytest.approx([0.3, 0.5, 0], abs=0.02)
    brighter = ellipsoid_scan(tmp_path / "b", (1.5, 1.5, 1.5), gain=7)
    np.testing.assert_allclose(measure(brighter, "intensity", "texture"), found, atol=1e-3)


def test_a_lesion_of_one_voxel_is_measured(tmp_path):
    scan = ellipsoid_scan(tmp_path, (2, 2, 10), radii=(1, 1, 1))
    found = measure(scan, "texture", "intensity", "shape")
    assert scan.mask.sum() == 1
    assert found["shape_volume_mm3"] == pytest.approx(40)
    assert np.isfinite(found).all()
