import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from hybridfeat.io import images_in
from tests.helpers import LESION, head, picture, save, save_nifti, save_series

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def write_scans(folder, names, sequences=("flair",)):
    for seed, name in enumerate(names):
        for sequence in sequences:
            save_nifti(folder / name / f"{sequence}.nii", head(seed))
        save_nifti(folder / name / "mask.nii", LESION)
    return folder


def labels_of(folder, names, ids, column="patient"):
    """Label each row of a table with its own id, and give the label that each scan gets."""
    table = pd.DataFrame({column: ids, "y": [f"row {one}" for one in ids]})
    data = hf.load_dataset(write_scans(folder, names), unit="scan", table=table, label="y")
    return {s.path.split("/")[-2]: y[4:] for s, y in zip(data.images, data.target, strict=True)}


@pytest.mark.parametrize(
    "expected",
    [
        {"TCGA_CS_4941_19960909": "TCGA-CS-4941", "TCGA_DU_A5TP_19970614": "tcga_du_a5tp"},
        {"p1": "p1", "p10": "p10", "p11_followup": "P11"},
        {"007": "007", "7": "7"},
        {"sub-007": "7", "sub-070": "70"},
        {"anna_2020-01-31": "Anna", "annabel": "Annabel"},
    ],
)
def test_ids_find_their_scans(tmp_path, expected):
    assert labels_of(tmp_path, expected, list(expected.values())[::-1]) == expected


def test_an_id_is_never_found_in_part_of_a_word_or_in_a_visit(tmp_path):
    assert labels_of(tmp_path, ["p1", "p12", "p3_1"], ["1"]) == {"p1": "1"}


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["007", "7"], ["7"]),
        (["p07"], ["7", "007"]),
        (["a1_2_x"], ["a1", "a1_2"]),
        (["control_01", "patient_01"], ["1"]),
    ],
)
def test_a_doubtful_match_is_refused(tmp_path, names, ids):
    with pytest.raises(ValueError, match="ambiguous"):
        labels_of(tmp_path, names, ids)


def test_numbers_in_another_column_are_no_ids(tmp_path):
    with pytest.raises(ValueError, match=r"No id .* p01, p02"):
        labels_of(tmp_path, ["p01", "p02"], ["1", "2"], column="age")


def test_repeat_scans_are_one_patient_and_the_rest_is_listed(tmp_path):
    write_scans(tmp_path, ["p1_20200101", "p1_20210101", "p2", "p3", "p4"], ["t2", "flair"])
    (tmp_path / "p2/t2.nii").unlink()
    table = pd.DataFrame({"ID": ["p1", "p2", "p3", "p9"], "IDH": [1, 0, None, 1], "Age": range(4)})
    with pytest.warns(UserWarning, match="p4"):
        data = hf.load_dataset(tmp_path, unit="scan", table=table, label="idh")
    assert list(data.groups) == [scan.patient for scan in data.images] == ["p1", "p1", "p2"]
    assert list(data.target) == ["1", "1", "0"]
    assert [scan.sequences for scan in data.images] == [("flair", "t2")] * 2 + [("flair",)]
    assert all(scan.mask.sum() == LESION.sum() for scan in data.images)
    assert list(data.frame["Age"]) == [0, 0, 1]
    assert images_in(data[1:].frame) == list(data.images[1:])
    assert sorted(data.left_out.values()) == [["p3"], ["p4"], ["p9"]]
    slices = hf.load_dataset(tmp_path, modality="flair", table=table, label="IDH")
    assert_array_equal(slices.target, data.target.repeat(6))


CLEAN = "Patient,IDH,Age,Sex\n007,1,46.5,F\n008,0,,M\n009,,50,M\n010,1,61,\n"
FROM_EXCEL = "\ufeffsep=;\r\nCohort;;;\r\nPatient;IDH;Age;Sex\r\n7;1,0;46,5;F\r\n8;0,0;n/a;M\r\n"


def test_a_table_from_excel_is_the_clean_table(tmp_path):
    folder = write_scans(tmp_path / "mri", ["007", "008", "009", "010"])
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "excel.csv").write_text(FROM_EXCEL + "9;NA;50;M\r\n10,0;1,0;61;\r\n;;;\r\n")
    pd.read_csv(tmp_path / "clean.csv").to_excel(tmp_path / "book.xlsx", index=False, startrow=2)
    expected = pd.DataFrame(
        {"label": ["1", "0", "1"], "Age": [46.5, None, 61], "Sex": ["F", "M", None]}
    )
    for name in ("clean.csv", "excel.csv", "book.xlsx"):
        data = hf.load_dataset(folder, unit="scan", table=tmp_path / name, label="IDH")
        pd.testing.assert_frame_equal(data.frame[list(expected)], expected)
        assert [path[-13:-10] for path in data.frame["path"]] == ["007", "008", "010"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, {"label": "IDH1"}, "Did you mean IDH"),
        (CLEAN + "007,0,40,F\n", {"label": "IDH"}, "several rows for 007"),
        (CLEAN.replace(",M", ",f"), {"label": "Sex"}, "both 'F' and 'f'"),
        (CLEAN, {"labels": "clinical.csv"}, "table="),
        (CLEAN, {"label": "IDH", "table": None}, "as the table"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, options, message):
    (table := tmp_path / "t.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        hf.load_dataset(write_scans(tmp_path / "d", ["007", "008"]), **{"table": table} | options)


def test_layouts_that_bring_their_own_table(tmp_path):
    for number, grade in enumerate(["HGG", "LGG"]):
        for name in ("t1ce", "flair", "seg"):
            path = tmp_path / f"brats/{grade}/Brats18_{number}/Brats18_{number}_{name}.nii"
            save_nifti(path, LESION if name == "seg" else head())
        for session in (1, 2):
            save_nifti(tmp_path / f"bids/sub-0{number}/ses-{session}/anat/x_T1w.nii", head())
    (tmp_path / "bids/participants.tsv").write_text("participant_id\tMGMT\nsub-00\t1\nsub-01\t0\n")
    brats = hf.load_dataset(tmp_path / "brats", unit="scan", label="grade")
    assert (list(brats.target), brats.images[0].sequences) == (["HGG", "LGG"], ("flair", "t1c"))
    revised = pd.DataFrame({"ID": ["Brats18_0", "Brats18_1"], "Grade": [4, 2]})
    assert list(
        hf.load_dataset(tmp_path / "brats", unit="scan", table=revised, label="grade").target
    ) == ["4", "2"]
    bids = hf.load_dataset(tmp_path / "bids", unit="scan", label="MGMT")
    assert (list(bids.target), len(set(bids.groups))) == (["1", "1", "0", "0"], 2)
    visits = pd.DataFrame({"scan": ["sub-00_ses-1", "sub-00_ses-2"], "y": ["a", "b"]})
    bids = hf.load_dataset(tmp_path / "bids", unit="scan", table=visits, label="y")
    assert (list(bids.target), list(bids.groups)) == (["a", "b"], ["sub-00"] * 2)


def test_a_folder_may_have_the_id_that_the_dicom_header_lacks(tmp_path):
    for number in (1, 2):
        for description in ("AX FLAIR", "T1 POST"):
            tags = {"PatientID": f"x{9 - number}y", "StudyInstanceUID": f"1.{number}"}
            save_series(tmp_path / f"case{number}", head(number), description, **tags)
    table = pd.DataFrame({"y": ["b", "a"], "set": ["test", "train"]}, index=["case2", "case1"])
    data = hf.load_dataset(tmp_path, unit="scan", table=table, label="y")
    assert dict(zip(data.groups, data.frame["split"], strict=True)) == {
        "case1": "train",
        "case2": "test",
    }
    assert data.images[0].sequences == ("flair", "t1c")


def test_tcia_pictures_become_scans_without_their_copies_of_flair(tmp_path):
    for patient in ("TCGA_CS_0001_19990101", "TCGA_CS_0002_19990101"):
        for number in (1, 2, 10):
            pixels = picture(number, (40, 40, 3))
            pixels[..., 2] = pixels[..., 1 if "0002" in patient else 2]
            save(tmp_path / patient / f"{patient}_{number}.tif", pixels)
            save(tmp_path / patient / f"{patient}_{number}_mask.tif", np.eye(40, dtype=np.uint8))
    first, second = hf.load_dataset(tmp_path, unit="scan").images
    assert (first.sequences, second.sequences) == (("flair", "t1c", "t1"), ("flair", "t1"))
    assert_array_equal(first.aligned["t1c"].voxels()[2], picture(10, (40, 40, 3))[..., 2])
    assert first.mask.sum() == 120


def test_lone_pictures_are_no_scans(tmp_path):
    for number in range(4):
        save(tmp_path / ["yes", "no"][number % 2] / f"{number}.png", picture(number))
    with pytest.raises(ValueError, match="no whole scans"):
        hf.load_dataset(tmp_path, unit="scan")
