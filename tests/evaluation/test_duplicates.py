import io

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image

import hybridfeat as hf
from tests.helpers import save, save_nifti


def jpeg(pixels, quality=60):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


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
