import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter

import hybridfeat as hf
from tests.helpers import save, save_nifti


def jpeg(pixels, quality=60):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def augmented(pixels, angle=0, shift=(0, 0), crop=(0, 0, 1, 1)):
    """Crop and resize back, then turn and shift. Lengths are shares of the side."""
    picture, side, bilinear = Image.fromarray(pixels), len(pixels), Image.Resampling.BILINEAR
    picture = picture.resize(picture.size, bilinear, tuple(side * np.array(crop)))
    return np.asarray(picture.rotate(angle, bilinear, translate=tuple(side * np.array(shift))))


def test_copies_are_found_and_look_alikes_are_not():
    originals = [image.source for image in hf.make_phantoms(20, n_slices=1, random_state=1).images]
    changes = [
        jpeg,
        lambda p: Image.fromarray(p).resize((96, 80)),
        lambda p: jpeg(np.asarray(Image.fromarray(p.T).resize((300, 300)))),
        lambda p: p * 37.0 + 5,
        lambda p: np.rot90(p),
        lambda p: p[::-1],
    ]
    for change in changes:
        assert_array_equal(
            hf.find_duplicates(originals + [change(p) for p in originals]), [*range(20)] * 2
        )


@pytest.mark.parametrize("size", [64, 128])
@pytest.mark.parametrize(
    "change",
    [
        lambda p: augmented(p, angle=20),
        lambda p: augmented(p, shift=(0.15, -0.15)),
        lambda p: augmented(p, crop=(0.15, 0, 1, 0.95)),
        lambda p: augmented(p, crop=(0.15, 0.15, 0.85, 0.85)),
        lambda p: jpeg(augmented(p[::-1], -20, (-0.15, 0.1), (0, 0.15, 0.85, 1)), 80),
    ],
    ids=["turned", "shifted", "cropped", "cropped on every side", "all at once"],
)
def test_augmented_copies_are_found_and_neighbouring_slices_are_not(size, change):
    originals = [
        s.source for s in hf.make_phantoms(4, n_slices=3, size=size, random_state=2).images
    ]
    copies = [change(p) for p in originals]
    assert_array_equal(hf.find_duplicates(originals + copies), [*range(12)] * 2)
    assert_array_equal(hf.find_duplicates(copies + originals), [*range(12)] * 2)


def test_copies_are_joined_without_their_original(phantoms):
    rng = np.random.default_rng(0)
    copies = [
        augmented(image.source, rng.uniform(-20, 20), rng.uniform(-0.15, 0.15, 2))
        for image in phantoms.images[:10]
        for _ in range(3)
    ]
    assert_array_equal(hf.find_duplicates(copies), np.repeat(range(10), 3))


def test_a_turned_image_that_differs_in_one_spot_is_no_copy():
    plain = hf.make_phantoms(1, n_slices=1, random_state=0).images[0].source
    spotted = plain.copy()
    spotted[40:50, 40:50] = 230
    assert_array_equal(
        hf.find_duplicates([plain, *(augmented(p, 12) for p in (plain, spotted))]), [0, 0, 1]
    )


def test_a_shared_outline_does_not_make_a_copy():
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    skull = 200.0 * (abs(np.hypot(y / 0.8, x / 0.65) - 1) < 0.06)
    noise = gaussian_filter(np.random.default_rng(0).normal(0, 12, (2, 128, 128)), (0, 2, 2))
    first, second = skull + 60 + noise
    assert_array_equal(hf.find_duplicates([first, second, first[::-1]]), [0, 1, 0])


def test_global_generators_are_left_alone(phantoms):
    numpy_state, torch_state = np.random.get_state(), torch.get_rng_state()
    assert_array_equal(hf.find_duplicates(phantoms.images[:1]), [0])
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_images_that_differ_in_one_spot_are_not_copies():
    plain = hf.make_phantoms(1, n_slices=1, random_state=0).images[0].source
    spotted = plain.copy()
    spotted[40:50, 40:50] = 230
    assert_array_equal(hf.find_duplicates([plain, spotted]), [0, 1])


def test_blank_slices_are_copies_of_nothing():
    speck = np.zeros((128, 128))
    speck[60:63, 60:63] = 1
    assert len(set(hf.find_duplicates([0 * speck, 0 * speck, speck, speck]))) == 4


def test_any_number_of_copies_are_joined_across_blocks(phantoms):
    order = np.random.default_rng(0).integers(0, 3, 700)
    found = hf.find_duplicates(phantoms.images[3 * order])
    assert len(set(found)) == len(set(zip(found, order, strict=True))) == 3


def test_neighbours_in_a_volume_are_not_copies(phantoms, tmp_path):
    pixels = phantoms.images[0].source
    assert (
        len(
            set(
                hf.find_duplicates(
                    hf.read_volume(save_nifti(tmp_path / "a.nii", np.stack([pixels] * 2)))
                )
            )
        )
        == 2
    )


def test_audit(tmp_path):
    data = hf.make_phantoms(24, n_slices=1, random_state=0)
    for i, image in enumerate(data.images):
        pixels = image.source if i % 2 else image.source[2:]
        save(
            tmp_path / f"{'train' if i < 20 else 'test'}/{data.target[i]}/p{i % 23}/{i}.png", pixels
        )
    save(tmp_path / "test/tumor/p50/copy.jpg", data.images[1].source[::-1])
    save(tmp_path / "test/normal/p51/mislabelled.png", data.images[3].source)
    result = hf.audit(hf.load_dataset(tmp_path))
    assert result.leaks.to_numpy().tolist() == [["test", "train", 6, 2, 1]]
    assert len(result.copies) == 4
    assert {path.split("/")[-1] for path in result.conflicts["path"]} == {
        "3.png",
        "mislabelled.png",
    }
    assert result.counts["images"].to_dict() == {"normal": 13, "tumor": 13}
    assert result.shortcut > 0.9
    assert "2 of 6 images in test have a copy in train" in repr(result)
    assert hf.audit(data).shortcut == 0.5


def test_sartaj_test_images_have_copies_in_training(real_data):
    assert hf.audit(hf.load_dataset(real_data / "sartaj")).leaks["with_copy"].item() >= 255


def test_no_two_brats_patients_are_joined(real_data):
    data = hf.load_dataset(real_data / "brats2018")
    assert data.frame.groupby(hf.find_duplicates(data.images))["patient"].nunique().max() == 1


def test_no_two_cheng_patients_are_joined(real_data):
    data = hf.load_dataset(real_data / "cheng")
    assert data.frame.groupby(hf.find_duplicates(data.images))["patient"].nunique().max() == 1
