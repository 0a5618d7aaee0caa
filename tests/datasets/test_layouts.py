import h5py
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

import hybridfeat as hf
from tests.helpers import picture, save, save_dicom, save_figshare, save_nifti, scaled

V = picture(0, (3, 10, 12)).astype(np.int16)


def tree(root, *names):
    for name in names:
        save(root / name, format="PNG")
    return root


def test_class_folders_ignore_clutter_and_decode_nothing(tmp_path, decodes):
    tree(tmp_path, "yes/10.JPG", "yes/2.jpeg", "no/a [é].tiff", "yes/._a.jpg", "__MACOSX/yes/b.jpg")
    tree(tmp_path, ".ipynb_checkpoints/a.png", "no/.DS_Store", "no/Thumbs.db")
    (tmp_path / "README.txt").write_text("about")
    data = hf.load_dataset(tmp_path)
    assert [path.split("/")[-1] for path in data.frame["path"]] == [
        "a [é].tiff",
        "2.jpeg",
        "10.JPG",
    ]
    assert data.target.tolist() == ["no", "yes", "yes"]
    assert data.groups is None
    assert not decodes


@pytest.mark.parametrize("splits", [("Training", "Testing"), ("train", "val", "test")])
def test_splits_and_patients(tmp_path, splits):
    tree(tmp_path, *(f"archive/{s}/{c}/{s}{c}/1.png" for s in splits for c in "ab"))
    data = hf.load_dataset(tmp_path)
    assert set(data.target) == {"a", "b"}
    assert len(set(data.groups)) == 2 * len(splits)
    assert data[data.groups == f"{splits[-1]}a"].frame["split"].tolist() == ["test"]


def test_a_mask_beside_its_image(tmp_path):
    save(tree(tmp_path, "x.tif", "y.tif") / "x_mask.tif", picture() > 99)
    data = hf.load_dataset(tmp_path)
    assert len(data) == 2
    assert data.target is None
    assert_array_equal(data.images[0].mask, picture() > 99)
    assert data.images[1].mask is None


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.docx", "b.docx"], r"2 x \.docx.*Accepted.*BraTS"),
        (["images/1.png", "masks/2.png"], "manifest"),
        (["a/1.png", "b/p/1.png"], "different depths"),
        (["a/1.png", "b/1.png", "preview.png"], "preview.png"),
        (["train/a/1.png", "extra/a/1.png"], "extra"),
        (["train/Yes/1.png", "test/yes/1.png"], "only in case"),
        (["a/1_mask.png", "a/2.png"], "1_mask.png"),
    ],
)
def test_an_unclear_layout_says_what_it_found(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        hf.load_dataset(tree(tmp_path, *names))


def test_a_modality_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(ValueError, match="modality='t2'"):
        hf.load_dataset(tree(tmp_path, "a.png"), modality="t2")


def test_volumes_in_class_folders_share_their_label(tmp_path):
    for name in ["a/p1", "a/p2", "b/p3_t1", "b/p3_t2"]:
        save_nifti(tmp_path / f"{name}.nii.gz", V)
    data = hf.load_dataset(tmp_path)
    assert data.target.tolist() == ["a"] * 6 + ["b"] * 6
    assert data.groups.tolist() == ["p1"] * 3 + ["p2"] * 3 + ["p3"] * 6


def test_dicom_top_folders_are_classes_unless_they_are_patients(tmp_path):
    for i, z in np.ndindex(4, 2):
        save_dicom(
            tmp_path / f"{'ab'[i // 2]}/case{i}/study/series/{z}.dcm", V[z], z, PatientID=f"p{i}"
        )
    data = hf.load_dataset(tmp_path)
    assert data.target.tolist() == list("aaaabbbb")
    assert data.groups.tolist() == [f"p{i // 2}" for i in range(8)]
    assert hf.load_dataset(tmp_path / "a").target is None


BRATS = {
    2015: (
        "HGG/brats_2013_pat0001_1/VSD.Brain.XX.O.{0}.5/VSD.Brain.XX.O.{0}.5.mha",
        "MR_Flair MR_T2 MR_T1c MR_T1 OT",
    ),
    2018: ("LGG/Brats18_2013_1_1/Brats18_2013_1_1_{}.nii.gz", "flair t2 t1ce t1 seg"),
    2020: ("data/BraTS20_Training_001/BraTS20_Training_001_{}.nii", "flair t2 t1ce t1 seg"),
    2023: ("BraTS-GLI-00001-000/BraTS-GLI-00001-000-{}.nii.gz", "t2f t2w t1c t1n seg"),
}


def write_brats(root, year, seg=True):
    pattern, names = BRATS[year]
    volumes = [picture(i, (5, 10, 12)) * np.uint8([0, 1, 1, 1, 0])[:, None, None] for i in range(4)]
    mask = np.zeros((5, 10, 12), np.uint8)
    mask[2, 1, 2], mask[3, 4:7, 1:3] = 4, 2
    for name, voxels in zip(names.split(), volumes + [mask] * seg, strict=False):
        path = root / pattern.format(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        code = "RAS" if voxels is mask else "LPS"
        sitk.WriteImage(sitk.DICOMOrient(sitk.GetImageFromArray(voxels), code), str(path))
    return volumes, mask


@pytest.mark.parametrize("year", BRATS)
def test_brats_of_every_year(tmp_path, year):
    volumes, mask = write_brats(tmp_path, year)
    for modality, voxels in zip([None, "t2", "t1c", "T1"], volumes, strict=True):
        data = hf.load_dataset(tmp_path, modality=modality)
        assert data.target.tolist() == ["normal", "tumor", "tumor"]
        assert len(set(data.groups)) == 1
        assert_allclose(np.asarray(data.images[2]), scaled(voxels[3]), atol=1e-6)
        assert_array_equal(data.images[2].mask, mask[3] > 0)
    assert hf.load_dataset(tmp_path, min_tumor_area=2).target.tolist() == [
        "normal",
        "normal",
        "tumor",
    ]
    with pytest.raises(ValueError, match=r"'dwi'.*flair"):
        hf.load_dataset(tmp_path, modality="dwi")


def test_brats_without_a_segmentation_has_no_labels(tmp_path):
    write_brats(tmp_path, 2023, seg=False)
    assert hf.load_dataset(tmp_path).target is None
    write_brats(tmp_path, 2018)
    with pytest.warns(UserWarning, match="BraTS-GLI-00001"):
        assert len(hf.load_dataset(tmp_path)) == 6


def test_scans_of_one_brats_patient_share_a_group(tmp_path):
    for case in ["BraTS-GLI-00001-000", "BraTS-GLI-00001-001", "BraTS-GLI-00002-000"]:
        save_nifti(tmp_path / case / f"{case}-t2f.nii.gz", V)
    assert len(set(hf.load_dataset(tmp_path).groups)) == 2


def test_tcia_lgg(tmp_path):
    patient, channels = "TCGA_CS_4941_19960909", picture(0, (10, 12, 3))
    for number in (1, 2, 10):
        stem = f"kaggle_3m/{patient}/{patient}_{number}"
        save(tmp_path / f"{stem}.tif", channels)
        save(tmp_path / f"{stem}_mask.tif", np.eye(10, 12, dtype=np.uint8) * (number == 10))
    for modality, channel in [("t1", 0), (None, 1), ("t1c", 2)]:
        data = hf.load_dataset(tmp_path, modality=modality)
        assert data.target.tolist() == ["normal", "normal", "tumor"]
        assert set(data.groups) == {patient}
        assert_allclose(np.asarray(data.images[0]), scaled(channels[..., channel]), atol=1e-6)
    with pytest.raises(ValueError, match="'t2' is not in TCIA"):
        hf.load_dataset(tmp_path, modality="t2")


def test_figshare(tmp_path):
    image = picture()
    for number, label in [(1, 1), (2, 2), (10, 3)]:
        save_figshare(
            tmp_path / f"part{label}/{number}.mat", image, image > 200, label, f"0{label}A"
        )
    with h5py.File(tmp_path / "cvind.mat", "w") as file:
        file["cvind"] = np.arange(10.0, 0, -1)[None]
    data = hf.load_dataset(tmp_path)
    assert data.target.tolist() == ["meningioma", "glioma", "pituitary"]
    assert data.groups.tolist() == ["01A", "02A", "03A"]
    assert data.frame["fold"].tolist() == [10, 9, 1]
    assert_allclose(np.asarray(data.images[0]), scaled(image), atol=1e-6)
    assert_array_equal(data.images[0].mask, image > 200)


def test_phantoms_are_seeded_and_masked(phantoms):
    again = hf.make_phantoms(16, n_slices=3, size=64, random_state=0)
    assert list(again.images) == list(phantoms.images)
    assert [image.mask.any() for image in phantoms.images] == list(phantoms.target == "tumor")
    subset = phantoms[[5, 1]]
    assert (
        subset.frame["patient"].tolist() == subset.groups.tolist() == ["phantom001", "phantom000"]
    )


@pytest.mark.parametrize(
    ("folder", "images", "patients"),
    [
        ("cheng", 3064, 233),
        ("tcia-lgg-flair", 1898, 55),
        ("brats2018", 1380, 10),
        ("sartaj", 2870 + 394, 0),
        ("formats/kaggle_3m", 40, 2),
    ],
)
def test_real_downloads(real_data, folder, images, patients):
    data = hf.load_dataset(real_data / folder)
    assert (len(data.target), data.frame["patient"].nunique()) == (images, patients)


def test_real_dicom_encodings_agree(real_data):
    frames = np.stack([np.asarray(s) for s in hf.load_dataset(real_data / "formats/dicom").images])
    assert_array_equal(frames, np.tile(frames[:10], (5, 1, 1)))


@pytest.mark.parametrize(
    "names",
    [
        "{0}/flair {0}/t1 {0}/seg",
        "{0}/baseline {0}/followup",
        "sub-{0}/ses-{0}/anat/a_T1w sub-{0}/ses-2/anat/b_T1w",
    ],
)
def test_patients_folders_of_volumes_are_not_classes(tmp_path, names):
    for name in (names.format("p1") + " " + names.format("p2")).split():
        save_nifti(tmp_path / f"{name}.nii", V)
    data = hf.load_dataset(tmp_path)
    assert data.target is None
    assert [patient[-2:] for patient in data.groups] == ["p1"] * 6 + ["p2"] * 6


def test_cases_sorted_into_classes_keep_those_labels(tmp_path):
    for case in ("a/p1/p1", "b/p2/p2"):
        for name, voxels in {"flair": V, "t1ce": -V, "seg": np.uint8(V > 200)}.items():
            save_nifti(tmp_path / f"{case}_{name}.nii", voxels)
    save_nifti(tmp_path / "a/p3/p3_t1c.nii", V)
    data = hf.load_dataset(tmp_path, modality="t1c")
    assert "".join(data.target) == "aaaaaabbb"
    assert_allclose(np.asarray(data.images[0]), scaled(-V[0]), atol=1e-6)
    assert_array_equal(data.images[0].mask, V[0] > 200)


def test_splits_above_a_collection_and_doubled_ones(tmp_path):
    write_brats(tmp_path / "b/train", 2018), write_brats(tmp_path / "b/test", 2020)
    assert hf.load_dataset(tmp_path / "b").frame["split"].tolist() == ["test"] * 3 + ["train"] * 3
    tree(
        tmp_path / "p",
        *(f"{s}/{s}/images/{c}/1.png" for s in ("Training", "Testing") for c in "ab"),
    )
    assert "".join(hf.load_dataset(tmp_path / "p").target) == "abab"
    with pytest.raises(ValueError, match="splits above the classes"):
        hf.load_dataset(tree(tmp_path / "q", "a/train/1.png", "b/test/1.png"))


def test_a_mask_with_a_default_affine_is_refused(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(V), str(tmp_path / "a.nii"))
    save_nifti(tmp_path / "a_mask.nii", V)
    with pytest.raises(ValueError, match="affine"):
        hf.load_dataset(tmp_path)


@pytest.mark.parametrize("patient_id", ["", "Anonymous"])
def test_dicom_without_ids_takes_its_patient_folder(tmp_path, patient_id):
    for i, name in enumerate(["tumor/p1/a", "tumor/p1/b", "normal/p2/a"]):
        save_dicom(
            tmp_path / name / "1.dcm",
            V[0],
            PatientID=patient_id,
            StudyInstanceUID=f"1.{i}",
        )
    save(tmp_path / "normal/p2/a/1_mask.png", V[0] > 99)
    save_dicom(
        tmp_path / "normal/p2/a/report.dcm", V[0], SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11"
    )
    data = hf.load_dataset(tmp_path)
    assert data.groups.tolist() == ["p2", "p1", "p1"]
    assert_array_equal(data.images[0].mask, V[0] > 99)
    (tmp_path / "tumor/p1/a/IM2").touch()
    with pytest.raises(OSError, match="IM2"):
        hf.load_dataset(tmp_path)
