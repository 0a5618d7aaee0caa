"""Less usual spellings of sequences, masks and DICOM series."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from hybridfeat.io import sequence_name
from tests.helpers import LESION, assert_slices, head, save_dicom, save_nifti, save_series

V = head()


@pytest.mark.parametrize(
    ("name", "sequence"),
    [
        ("p1_pre_t1ce", "t1c"),
        ("pre-op T1 CE", "t1c"),
        ("POST OP T1", "t1"),
        ("C_07_t1", "t1"),
        ("T1 +C", "t1c"),
        ("post T1", "t1c"),
    ],
)
def test_a_visit_or_an_id_says_nothing_about_contrast_agent(name, sequence):
    assert sequence_name(name) == sequence


def test_many_numbered_lesions_are_all_lesion():
    labels = np.zeros((32, 32), np.uint8)
    labels[5, 1:31] = np.arange(1, 31)
    assert_array_equal(hf.Slice(V[0]).with_mask(labels).mask, labels > 0)


def test_echoes_stay_apart_when_one_lacks_a_slice(tmp_path):
    for z in range(6):
        save_dicom(tmp_path / f"late{z}.dcm", head(1)[z], z, EchoTime=90)
        if z:
            save_dicom(tmp_path / f"early{z}.dcm", V[z], z, EchoTime=10)
    assert_slices(hf.read_volume(tmp_path), [*V[1:], *head(1)])


def test_a_dicom_report_is_refused_by_name(tmp_path):
    report = save_dicom(tmp_path / "report.dcm", V[0], SOPClassUID="1.2.840.10008.5.1.4.1.1.88.11")
    with pytest.raises(ValueError, match=r"report\.dcm.*no image"):
        hf.read_scan(report)


def test_a_mask_is_not_taken_as_a_sequence(tmp_path):
    files = {"t2": save_nifti(tmp_path / "a.nii", V), "seg": save_nifti(tmp_path / "b.nii", LESION)}
    with pytest.raises(ValueError, match="mask="):
        hf.read_scan(files)


def test_a_series_under_the_name_of_another_sequence_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="'AX T2'.*taken as flair"):
        hf.read_scan({"flair": save_series(tmp_path, V, "AX T2")})
