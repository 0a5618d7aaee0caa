"""Downloads and exports load as they come, and every file is accounted for."""

import json
import zipfile

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from tests.helpers import LESION, assert_slices, head, picture, save, save_nifti, save_series

BY_MASK = ["tumor" if any_ else "normal" for any_ in LESION.any((1, 2))]


def test_bids_with_derivatives_and_participants(tmp_path):
    for n, visit in np.ndindex(3, 2):
        stem = f"sub-0{n}/ses-{visit}/anat/sub-0{n}_ses-{visit}"
        for seed, suffix in enumerate(["T1w", "FLAIR"]):
            save_nifti(tmp_path / f"{stem}_{suffix}.nii.gz", head(seed))
        save_nifti(tmp_path / f"derivatives/fmriprep/{stem}_desc-brain_mask.nii.gz", 1 - LESION)
        save_nifti(tmp_path / f"derivatives/fmriprep/{stem}_desc-preproc_T1w.nii.gz", head(5))
    table = "participant_id\tgroup\tage\nsub-00\tglioma\t61\nsub-01\tcontrol\tn/a\nsub-02\tn/a\t7"
    (tmp_path / "participants.tsv").write_text(table)
    with pytest.warns(UserWarning, match=r"no label \(2\): sub-02_ses-0"):
        data = hf.load_dataset(tmp_path)
    assert_array_equal(data.groups, np.repeat(["sub-00", "sub-01"], 12))
    assert_array_equal(data.target, np.repeat(["glioma", "control"], 12))
    assert_array_equal(data.frame["age"], np.repeat([61, np.nan], 12))
    assert_slices(data.images[:6], head(1))
    for n, visit in np.ndindex(3, 2):
        stem = f"sub-0{n}/ses-{visit}/anat/sub-0{n}_ses-{visit}"
        save_nifti(tmp_path / f"derivatives/manual/{stem}_label-lesion_roi.nii.gz", LESION)
    assert list(hf.load_dataset(tmp_path, modality=["t1", "flair"]).target) == 6 * BY_MASK


@pytest.mark.parametrize("four_d", [False, True], ids=["nnU-Net", "Decathlon"])
def test_nnunet_and_decathlon(tmp_path, four_d):
    for folder, case in [("imagesTr", "c_001"), ("imagesTr", "c_002"), ("imagesTs", "c_003")]:
        if four_d:
            save_nifti(tmp_path / f"{folder}/{case}.nii.gz", np.stack([head(0), head(1)], -1))
        for channel in () if four_d else (0, 1):
            save_nifti(tmp_path / f"{folder}/{case}_000{channel}.nii.gz", head(channel))
    for case in ("c_001", "c_002"):
        save_nifti(tmp_path / f"labelsTr/{case}.nii.gz", LESION)
    names = {"modality" if four_d else "channel_names": {"0": "t1gd", "1": "T2w"}}
    (tmp_path / "dataset.json").write_text(json.dumps(names))
    with pytest.warns(UserWarning, match="no mask.*c_003"):
        data = hf.load_dataset(tmp_path, modality="t2")
    assert (list(data.target), set(data.groups)) == (2 * BY_MASK, {"c_001", "c_002"})
    assert_slices(data.images[:6], head(1))


def test_rsna_miccai(tmp_path):
    for patient in ("train/00000", "train/00002", "test/00001"):
        for seed, name in enumerate(["FLAIR", "T1wCE"]):
            save_series(tmp_path / patient / name, head(seed)[:2], "")
    (tmp_path / "train_labels.csv").write_text("BraTS21ID,MGMT_value\n0,1\n00002,0\n")
    with pytest.warns(UserWarning, match="no label.*00001"):
        data = hf.load_dataset(tmp_path, modality="t1c")
    assert (list(data.groups), "".join(data.target)) == (["00000"] * 2 + ["00002"] * 2, "1100")
    assert_slices(data.images[:2], head(1)[:2])


def test_roboflow_copies_share_a_group_in_both_kinds_of_export(tmp_path):
    lines = ["filename, Glioma, no-tumor"]
    for source, copy in np.ndindex(4, 2):
        name = f"im_{source}_jpg.rf.{copy}fe{source}.jpg"
        save(tmp_path / f"a/train/{name}"), save(tmp_path / f"b/train/{'ny'[source % 2]}/{name}")
        lines.append(f"{name}, {1 - source % 2}, {source % 2}")
    (tmp_path / "a/train/_classes.csv").write_text("\n".join(lines))
    one_hot, in_folders = hf.load_dataset(tmp_path / "a"), hf.load_dataset(tmp_path / "b")
    assert list(one_hot.target) == ["Glioma", "Glioma", "no-tumor", "no-tumor"] * 2
    assert (
        sorted(one_hot.groups)
        == sorted(in_folders.groups)
        == [f"im_{n // 2}_jpg" for n in range(8)]
    )


def test_brats_grades_come_from_the_table_and_cases_of_2015_stay_apart(tmp_path):
    for grade in ("HGG", "LGG"):
        save_nifti(
            tmp_path / f"a/{grade}/brats_2013_pat0001_1/VSD.Brain.XX.O.MR_Flair.1.nii", head()
        )
    assert len(set(hf.load_dataset(tmp_path / "a").groups)) == 2
    save_nifti(tmp_path / "b/BraTS20_Training_001/BraTS20_Training_001_flair.nii", head())
    (tmp_path / "b/name_mapping.csv").write_text("Grade,BraTS_2020_ID\nLGG,BraTS20_Training_001")
    assert set(hf.load_dataset(tmp_path / "b").frame["grade"]) == {"LGG"}


def test_a_resection_cavity_of_2024_is_no_tumour(tmp_path):
    stem, labels = "BraTS-GLI-02000-100", LESION.copy()
    labels[4, 10:14, 10:14] = 4
    save_nifti(tmp_path / f"{stem}/{stem}-t2f.nii", head())
    save_nifti(tmp_path / f"{stem}/{stem}-seg.nii", labels)
    assert list(hf.load_dataset(tmp_path).target) == BY_MASK


def test_brats_sequences_are_paired_and_a_lacking_patient_is_named(tmp_path):
    for case in ("Brats18_a", "Brats18_b"):
        save_nifti(
            tmp_path / f"{case}/{case}_flair.nii", head() * (np.arange(6) > 1)[:, None, None]
        )
    save_nifti(
        tmp_path / "Brats18_a/Brats18_a_t1ce.nii", head(1) * (np.arange(6) > 0)[:, None, None]
    )
    with pytest.warns(UserWarning, match="lack t1c.*Brats18_b"):
        data = hf.load_dataset(tmp_path, modality=["flair", "t1ce"])
    assert data.frame["slice"].tolist() == [1, 2, 3, 4, 5]
    assert_slices([image.select(["t1c"]) for image in data.images], head(1)[1:])


def test_lgg_pictures_are_a_scan_and_a_copy_of_flair_is_no_t1c(tmp_path):
    for patient, seeds in {"TCGA_CS_0001_1999": (0, 1, 2), "TCGA_CS_0002_1999": (0, 1, 1)}.items():
        for n, pixels in enumerate(np.stack([picture(s, (11, 8, 9)) for s in seeds], -1), 1):
            save(tmp_path / f"{patient}/{patient}_{n}.tif", pixels)
    assert len(set(hf.load_dataset(tmp_path, modality=["flair", "t1"]).groups)) == 2
    with pytest.warns(UserWarning, match="lack t1c.*TCGA_CS_0002"):
        data = hf.load_dataset(tmp_path, modality="t1c")
    scan = data.images[0].scan
    assert scan.slices() == list(data.images)
    assert_array_equal(scan.to_nifti().get_fdata(), picture(2, (11, 8, 9)))
    assert scan.to_nifti().header.get_zooms() == (7.5, 1, 1)


def test_a_manifest_of_other_columns_does_not_hide_the_folders(tmp_path):
    save(tmp_path / "yes/1.png"), save(tmp_path / "no/2.png")
    (tmp_path / "manifest.csv").write_text("file,size\nyes/1.png,4")
    with pytest.warns(UserWarning, match="folders are read instead"):
        assert list(hf.load_dataset(tmp_path).target) == ["no", "yes"]


def test_each_file_is_read_or_named(tmp_path):
    for name, kind in {"a.img": nibabel.Nifti1Pair, "b.mgz": nibabel.MGHImage}.items():
        volume = nibabel.load(save_nifti(tmp_path / "yes/c.nii", head()[:2]))
        kind(volume.get_fdata(dtype="f4"), volume.affine).to_filename(tmp_path / "yes" / name)
    for name, kind in {"d.jp2": "JPEG2000", "e.ppm": "PPM", "f": "PNG"}.items():
        save(tmp_path / "no" / name, format=kind)
    zipfile.ZipFile(tmp_path / "no/g.zip", "w").close()
    (tmp_path / "README.md").write_text("about")
    with pytest.warns(UserWarning, match=r"\(1\): no.g\.zip"):
        data = hf.load_dataset(tmp_path)
    assert_slices(data.images, [picture()] * 3 + [*head()[:2]] * 3)
    assert all(text in repr(data) for text in ("Read as folders", "class folders", "g.zip"))


def test_a_study_gives_only_the_wanted_sequences(tmp_path):
    for n, label in enumerate(["yes", "no"]):
        folder, tags = tmp_path / label / f"case{n}", {"PatientID": f"p{n}"}
        for seed, name in enumerate(["t2_tse_tra", "t2_tirm_tra_dark-fluid", "localizer"]):
            save_series(folder, head(seed), name, **tags)
        save_series(folder, head(3)[:1], "FLAIR", ImageType=["DERIVED", "SCREEN SAVE"], **tags)
    data = hf.load_dataset(tmp_path)
    assert_slices(data.images, [*head(1)] * 2)
    assert "'localizer' (localiser)" in repr(data)
    both = hf.load_dataset(tmp_path, modality=["t2", "flair"])
    assert_slices([image.select(["t2"]) for image in both.images], [*head(0)] * 2)


@pytest.mark.parametrize(
    "mask",
    [
        "x_gt",
        "x_label",
        "x_roi",
        "x_segmentation",
        "mask_x",
        "x.seg",
        "x_dseg",
        "x-GTV",
        "masks/x",
        "x_label-lesion_roi",
        "x_lesion_mask",
    ],
)
def test_masks_under_any_usual_name(tmp_path, mask):
    save_nifti(tmp_path / "x.nii.gz", head()), save_nifti(tmp_path / f"{mask}.nii.gz", LESION)
    data = hf.load_dataset(tmp_path)
    assert_array_equal([image.mask for image in data.images], LESION)
    assert list(data.target) == BY_MASK


def test_masks_in_a_folder_beside_the_images_of_each_class(tmp_path):
    for n, label in enumerate("ab"):
        save(tmp_path / f"images/{label}/{n}.png", picture(n, (32, 32)))
        save(tmp_path / f"masks/{label}/{n}.png", LESION[n])
    data = hf.load_dataset(tmp_path)
    assert (list(data.target), data.groups) == (["a", "b"], None)
    assert_array_equal([image.mask for image in data.images], LESION[:2])


def test_patient_folders_of_pictures_are_no_classes(tmp_path):
    for n in range(55):
        save(tmp_path / f"a/P{n:02}/1.png"), save(tmp_path / f"b/{'x' * (n + 1)}/1.png")
    data = hf.load_dataset(tmp_path / "a")
    assert (data.target, len(set(data.groups))) == (None, 55)
    with pytest.raises(ValueError, match=r"55 folders.*If they are patients"):
        hf.load_dataset(tmp_path / "b")


@pytest.mark.parametrize("name", ["holdout", "test1", "external_test"])
def test_a_test_split_under_another_name_is_held_out(tmp_path, name):
    save(tmp_path / "train/a/1.png"), save(tmp_path / f"{name}/a/2.png")
    assert hf.load_dataset(tmp_path).frame["split"].tolist() == ["test", "train"]


def test_folders_of_sequences_are_no_patients(tmp_path):
    for name in ("yes/T1/1.png", "yes/T2/2.png", "no/T1/3.png"):
        save(tmp_path / name)
    assert hf.load_dataset(tmp_path).groups is None
