"""Folders and files whose names hold words such as label, mask or test."""

import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from hybridfeat.datasets import load_for_model
from tests.helpers import LESION, assert_slices, head, picture, save, save_nifti

V = head()


@pytest.mark.parametrize(
    "classes",
    [
        "label_0 label_1",
        "normal_images tumor_images",
        "with_mask without_mask",
        "background roi",
        "glioma_2020 meningioma_2020",
    ],
)
def test_class_folders_keep_their_names(tmp_path, classes):
    for name in classes.split():
        save(tmp_path / name / "1.png")
    assert hf.load_dataset(tmp_path).target.tolist() == classes.split()


def test_classes_called_label_may_hold_masks(tmp_path):
    for name in ("label_0", "label_1"):
        save(tmp_path / name / "x.png", picture(0, (32, 32)))
        save(tmp_path / name / "x_mask.png", LESION[1])
    data = hf.load_dataset(tmp_path)
    assert data.target.tolist() == ["label_0", "label_1"]
    assert_array_equal(data.images[0].mask, LESION[1])


@pytest.mark.parametrize("splits", ["brain_test brain_train", "Testing_2020 Training_2020"])
def test_splits_with_a_further_word(tmp_path, splits):
    for split in splits.split():
        save(tmp_path / split / "a/1.png"), save(tmp_path / split / "b/1.png")
    data = hf.load_dataset(tmp_path)
    assert "".join(data.target) == "abab"
    assert data.frame["split"].tolist() == ["test", "test", "train", "train"]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("x", "xMask"),
        ("x", "x_mask1"),
        ("x", "x_msk"),
        ("p1_image_3", "p1_mask_3"),
        ("volume-1", "segmentation-1"),
        ("p1/t1", "p1/lesionmask"),
        ("p1/t1", "p1/p1_seg"),
        ("images/x_0000", "labels/x"),
    ],
)
def test_further_names_of_masks(tmp_path, image, mask):
    save_nifti(tmp_path / f"{image}.nii", V), save_nifti(tmp_path / f"{mask}.nii", LESION)
    data = hf.load_dataset(tmp_path)
    assert_slices(data.images, V)
    assert_array_equal([image.mask for image in data.images], LESION)


def test_a_folder_of_labels_that_match_nothing_is_no_class(tmp_path):
    save(tmp_path / "slices/1.png"), save(tmp_path / "labels/2.png")
    with pytest.raises(ValueError, match="No image has the name"):
        hf.load_dataset(tmp_path)


def test_a_patients_number_is_no_channel(tmp_path):
    for name in ["a/MR2021_0001", "a/MR2021_0002", "b/x7_0000", "b/x7_0001"]:
        save_nifti(tmp_path / f"{name}.nii", V[:1])
    assert hf.load_dataset(tmp_path).groups.tolist() == ["MR2021_0001", "MR2021_0002", "x7", "x7"]


def test_two_scans_of_one_sequence_are_both_loaded(tmp_path):
    save_nifti(tmp_path / "1_post_t2.nii", V), save_nifti(tmp_path / "1_pre_t2.nii", head(1))
    assert_slices(hf.load_dataset(tmp_path, modality="t2").images, [*V, *head(1)])


def test_an_unused_file_with_no_sequence_is_named(tmp_path):
    save_nifti(tmp_path / "x_t2.nii", V), save_nifti(tmp_path / "x.nii", V)
    assert "not used (1): 'x'" in repr(hf.load_dataset(tmp_path, modality="t2"))


def test_pictures_given_one_by_one_join_their_sequences(tmp_path):
    files = [save(tmp_path / "x_t2.png"), save(tmp_path / "x_flair.png")]
    (image,) = load_for_model(files, ["flair", "t2"], "axial").images
    assert image.sequences == ("flair", "t2")
