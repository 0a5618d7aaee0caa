import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from tests.helpers import assert_slices, picture, save, save_dicom, save_nifti

CLEAN = "path,label,patient,age,site\nim/a é.png,None,007,61.5,01\nim/b.png,NA,7,40,1\n"
VARIANTS = {
    "bom": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n,,,,\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "blank rows and semicolons": "\n" + CLEAN.replace(",", ";"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "headers": CLEAN.replace("path,label,patient", " Path ,LABEL, Patient ID"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "title": "My study\nof 2026, site 1\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace("61.5", "61,5"),
    "quoted decimal commas": CLEAN.replace("61.5", '"61,5"'),
    "repeated header": CLEAN.replace("im/b", CLEAN.split()[0] + "\nim/b"),
    "exponents": CLEAN.replace("61.5", "6.15E+01"),
    "backslashes": CLEAN.replace("/", "\\"),
    "spaces and quotes": CLEAN.replace(",None,", ', "None", '),
}


@pytest.fixture
def load(tmp_path):
    save(tmp_path / "im/a é.png"), save(tmp_path / "im/b.png")

    def load(text, encoding="utf-8", **options):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return hf.load_dataset(tmp_path / "list.csv", **options)

    return load


def test_text_is_kept_as_typed(load):
    data = load(CLEAN)
    assert data.target.tolist() == ["None", "NA"]
    assert data.groups.tolist() == ["007", "7"]
    assert data.frame[["age", "site"]].to_numpy().tolist() == [[61.5, "01"], [40, "1"]]


@pytest.mark.parametrize("name", VARIANTS)
def test_spreadsheet_variants_load_the_same(load, name):
    pd.testing.assert_frame_equal(load(VARIANTS[name]).frame, load(CLEAN).frame)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named(load, encoding):
    with pytest.raises(ValueError, match="UTF-8"):
        load(CLEAN, encoding)


def test_one_error_names_all_the_bad_rows(load):
    with pytest.raises(ValueError, match="missing files in rows 4") as caught:
        load(CLEAN + "gone.png,NA,8\nim/b.png,,8\nim/b.png,none,\n")
    for part in ["empty label in rows 5", "empty patient in rows 6", "2 (None), 6 (none)"]:
        assert part in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no images"),
        (CLEAN.replace("label", "class"), "path and label"),
        (CLEAN.replace("age", "Label"), "two columns named label"),
        (CLEAN.replace("61.5", "61,5"), "more cells.*rows 2"),
        (CLEAN.replace("None", '"None'), "quote"),
    ],
)
def test_what_is_ambiguous_is_refused(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_rows_may_be_volumes_and_series(load, tmp_path):
    voxels = picture(0, (3, 8, 9)).astype(np.int16)
    mask = np.uint8(voxels > 200) * np.uint8([0, 1, 1])[:, None, None]
    save_nifti(tmp_path / "v.nii", voxels), save_nifti(tmp_path / "m.nii", mask)
    for z in range(2):
        save_dicom(tmp_path / f"series/{z}.dcm", voxels[z], z)
    data = load("path,label,patient,mask\nv.nii,a,1,m.nii\nseries,b,2,\nim/b.png,c,3,\n")
    assert "".join(data.target) == "aaabbc"
    assert "".join(data.groups) == "111223"
    assert_array_equal(data.images[1].mask, mask[1])
    assert load("path,mask\nv.nii,m.nii").target.tolist() == ["normal", "tumor", "tumor"]
    assert load("path,label,slice\nv.nii,a,2").frame["slice"].tolist() == [2]
    with pytest.raises(ValueError, match="grid"):
        load("path,label,mask\nseries,a,m.nii")


@pytest.mark.parametrize("name", ["participant_id", "MRN", "case_id", "PatientName", "Subject No."])
def test_the_patient_column_under_other_names(load, name):
    data = load(CLEAN.replace("patient", name))
    assert data.groups.tolist() == [image.patient for image in data.images] == ["007", "7"]


def test_excel_gives_the_same_as_the_clean_table(load, tmp_path):
    rows = [["My study"], [], *(line.split(",") for line in CLEAN.splitlines())]
    rows[3][3], rows[4][2:] = 61.5, [7, 40, 1]
    pd.DataFrame(rows).to_excel(tmp_path / "list.xlsx", header=False, index=False, startcol=1)
    pd.testing.assert_frame_equal(hf.load_dataset(tmp_path / "list.xlsx").frame, load(CLEAN).frame)


def test_na_and_two_forms_of_a_label_are_no_further_classes(load):
    text = "path,label,patient\nim/b.png,é,1\nim/b.png,e\u0301,2\nim/b.png,x,3\nim/b.png,NA,4"
    with pytest.warns(UserWarning, match=r"no label \(1\): 4"):
        assert load(text).target.tolist() == ["é", "é", "x"]


def test_a_split_column_under_another_name(load):
    text = "path,label,set\nim/b.png,a,Training\nim/b.png,a,holdout\n"
    assert load(text).frame["split"].tolist() == ["Training", "holdout"]
    with pytest.raises(ValueError, match=r"split other than.*4 \(spare\)"):
        load(text + "im/b.png,a,spare")


def test_ids_that_excel_has_rounded_are_refused(load):
    with pytest.raises(ValueError, match="rounded"):
        load(CLEAN.replace("007", "1.23457E+11"))


def test_a_slice_number_is_the_files_own(load, tmp_path):
    voxels = picture(0, (10, 8, 9))
    save_nifti(tmp_path / "v.nii", voxels, (-1, 1, 1))  # This runs from the head to the feet.
    assert_slices(load("path,label,slice\nv.nii,a,2").images, voxels[2:3])


@pytest.mark.parametrize("ending", ["nii", "png"])
@pytest.mark.parametrize("form", ["a column for each", "a modality column"])
def test_several_sequences(load, tmp_path, form, ending):
    write = save_nifti if ending == "nii" else lambda path, voxels: save(path, voxels[0])
    for n in range(5):
        write(tmp_path / f"{n}.{ending}", picture(n, (2, 8, 9)))
    text = {
        "a column for each": "patient,label,FLAIR,t1ce\np,a,0.X,1.X\nq,b,2.X,3.X\nr,a,4.X,",
        "a modality column": "patient,label,modality,path\np,a,FLAIR,0.X\nq,b,T1 post,3.X\n"
        "p,a,T1 post,1.X\nq,b,FLAIR,2.X\nr,a,FLAIR,4.X",
    }[form]
    with pytest.warns(UserWarning, match="lack t1c.*: r"):
        data = load(text.replace("X", ending), modality=["t1c", "flair"])
    last = data.images[-1]
    assert (last.patient, last.sequences, data.target[-1]) == ("q", ("t1c", "flair"), "b")
    assert_slices(last.by_sequence(), [picture(n, (2, 8, 9))[last.index or 0] for n in (3, 2)])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("61.5", "1,250.25", [61.5, 1250.25]),
        ("61,5", "1.250", [61.5, 1250]),
        ("\uff16\uff11", "1 250,5", [61, 1250.5]),
        ("61", "1,250", ["61", "1,250"]),
    ],
)
def test_numbers_are_read_where_they_have_one_meaning(load, first, second, expected):
    text = f"path;label;size\nim/b.png;a;{first}\nim/b.png;b;{second}"
    assert load(text).frame["size"].tolist() == expected


def test_two_spellings_of_a_label_are_refused(load):
    with pytest.raises(ValueError, match="differ only in case or spelling"):
        load("path,label\nim/b.png,no tumor\nim/b.png,no_tumor.")


@pytest.mark.parametrize("name", ["mask_path", "seg", "Segmentation file"])
def test_the_mask_column_under_other_names(load, tmp_path, name):
    save(tmp_path / "m.png", picture() > 200)
    assert_array_equal(load(f"path,{name}\nim/b.png,m.png").images[0].mask, picture() > 200)


def test_a_column_of_cases_and_controls_names_no_patients(load):
    assert load("path,label,case\nim/b.png,a,0\nim/b.png,b,1").groups is None
