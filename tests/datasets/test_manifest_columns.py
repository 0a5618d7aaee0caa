"""Less usual columns and cells of manifests."""

import pytest

import hybridfeat as hf
from tests.helpers import assert_slices, head, save_nifti, save_series


@pytest.fixture
def load(tmp_path):
    for seed, name in enumerate("xyz"):
        save_nifti(tmp_path / f"{name}.nii", head(seed)[:2])

    def load(*lines, **options):
        (tmp_path / "list.csv").write_text("\n".join(lines))
        return hf.load_dataset(tmp_path / "list.csv", **options)

    return load


@pytest.mark.parametrize("column", ["patient_key", "pat_idx", "anon_id", "PatientsID"])
def test_further_names_of_the_patient_column(load, column):
    assert set(load(f"path,label,{column}", "x.nii,a,7", "y.nii,b,7").groups) == {"7"}


def test_one_word_does_not_make_a_column_of_splits(load):
    data = load("path,label,site", "x.nii,a,external", "y.nii,b,internal")
    assert data.frame["split"].isna().all()
    data = load("path,label,set", "x.nii,a,train", "y.nii,b,val")
    assert data.frame["split"].tolist() == ["train", "train", "val", "val"]


def test_a_minus_beside_a_plus_is_a_class(load):
    assert set(load("path,label", "x.nii,-", "y.nii,+", "z.nii,++").target) == {"-", "+", "++"}


def test_a_slice_number_may_be_padded(load):
    assert_slices(load("path,label,slice", "x.nii,a,001").images, head()[1:2])


def test_na_in_place_of_a_file_is_a_missing_sequence(load):
    with pytest.warns(UserWarning, match="lack t2"):
        assert set(load("flair,t2,label", "x.nii,y.nii,a", "z.nii,NA,b").target) == {"a"}


def test_two_columns_of_one_sequence_are_refused(load):
    with pytest.raises(ValueError, match="t1, t1_pre"):
        load("t1,t1_pre,label", "x.nii,y.nii,a")


def test_rows_of_other_visits_or_splits_are_not_joined(load):
    header, both = "path,modality,patient,label,", ["t1", "t2"]
    rows = "x.nii,t1,p,a,1", "y.nii,t2,p,a,2"
    with pytest.raises(ValueError, match="No examination has all"), pytest.warns(UserWarning):
        load(header + "timepoint", *rows, modality=both)
    with pytest.raises(ValueError, match="different splits"):
        load(header + "split", "x.nii,t1,p,a,train", "y.nii,t2,p,a,test", modality=both)


def test_a_channel_number_joins_no_rows(load):
    data = load("path,modality,patient,label", "x.nii,MR,p,a", "y.nii,CT,p,b", modality=0)
    assert "".join(data.target) == "aabb"


def test_each_study_in_a_rows_folder_is_loaded(load, tmp_path):
    for n in (1, 2):
        save_series(tmp_path / "s", head(n)[:2], "T2", PatientID=f"p{n}", StudyInstanceUID=f"1.{n}")
    assert sorted(load("path,label", "s,a", modality="t2").groups) == ["p1", "p1", "p2", "p2"]


def test_a_study_does_not_stand_in_for_a_sequence_that_it_lacks(load, tmp_path):
    for description in ("T1", "T2"):
        save_series(tmp_path / "s", head(), description)
    with pytest.warns(UserWarning, match="lack flair"):
        assert set(load("flair,label", "s,a", "x.nii,b").target) == {"b"}
