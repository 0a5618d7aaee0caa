import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from tests.helpers import picture, save, save_dicom, save_nifti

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
