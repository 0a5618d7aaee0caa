import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from matplotlib import pyplot
from numpy.testing import assert_array_equal
from scipy import ndimage

import hybridfeat as hf
from tests.helpers import LESION, head, save, save_nifti

IMAGE, DRAWN = hf.Slice(head()[1]), LESION[1]
WRITERS = {
    "jpeg": lambda path, mask: save(path, 255 * mask, format="JPEG", quality=70),
    "colour map": lambda path, mask: pyplot.imsave(path, mask, format="png"),
    "grey map": lambda path, mask: pyplot.imsave(path, mask, format="png", cmap="gray"),
    "black with alpha": lambda path, mask: save(path, np.dstack([0 * mask] * 3 + [255 * mask])),
    "dark blue": lambda path, mask: save(path, np.dstack([0 * mask, 0 * mask, mask])),
    "interpolated": lambda path, mask: save(
        path, ndimage.shift(np.float32(mask), 0.1), format="TIFF"
    ),
    "probabilities": lambda path, mask: save(path, np.float32(0.02 + 0.9 * mask), format="TIFF"),
}


@pytest.mark.parametrize("mask", [DRAWN, 0 * DRAWN], ids=["lesion", "empty"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_mask_is_the_drawn_region(tmp_path, name, mask):
    WRITERS[name](tmp_path / "m.png", mask)
    assert_array_equal(IMAGE.with_mask(tmp_path / "m.png").mask, mask)


def test_a_soft_mask_is_cut_halfway(tmp_path):
    square = np.pad(np.ones((14, 14)), 9)
    soft = np.uint8(255 * ndimage.gaussian_filter(square, 1.5))
    assert np.sum(IMAGE.with_mask(save(tmp_path / "m.png", soft)).mask != square) <= 12  # corners


@pytest.mark.parametrize("values", [0 * DRAWN + 1, 255 - 255 * DRAWN], ids=["full", "inverted"])
def test_a_mask_that_fills_its_image_is_refused(tmp_path, values):
    with pytest.raises(ValueError, match=r"m\.png fills its image"):
        _ = IMAGE.with_mask(save(tmp_path / "m.png", values)).mask
    full = save_nifti(tmp_path / "m.nii", np.stack([values] * 6))
    with pytest.raises(ValueError, match=r"m\.nii fills its image"):
        _ = hf.read_scan(save_nifti(tmp_path / "a.nii", head()), mask=full).mask


def save_itk(path, voxels, origin=(0, 0, 0)):
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetOrigin(origin)
    sitk.WriteImage(image, str(path))
    return path


@pytest.mark.parametrize(
    ("voxels", "origin"),
    [
        (LESION[1:3, 8:13, 18:24], (28, 18, 11)),
        (np.stack([LESION * (np.arange(6) == z)[:, None, None] for z in (1, 2)], -1), (10, 10, 10)),
        (np.roll(LESION, -2, 2), (12, 10, 10)),
        (LESION, (0, 0, 0)),
    ],
    ids=["cut to its extent", "in layers", "on a shifted grid", "with its origin lost"],
)
def test_a_mask_is_placed_by_its_geometry(tmp_path, voxels, origin):
    image = save_itk(tmp_path / "a.nrrd", head(), (10, 10, 10))
    scan = hf.read_scan(image, mask=save_itk(tmp_path / "a.seg.nrrd", voxels, origin))
    assert_array_equal([image.mask for image in scan.slices()], LESION)


def test_interpolated_labels_are_all_lesion(tmp_path):
    labels = np.float32(LESION) * np.where(np.arange(32) < 21, 1, 4)
    volume = nibabel.load(save_nifti(tmp_path / "m.nii", ndimage.shift(labels, 0.02)))
    scan = hf.read_scan(save_nifti(tmp_path / "a.nii", head()), mask=volume)
    assert_array_equal([image.mask for image in scan.slices()], LESION)
