import gzip
import itertools

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import uid

import hybridfeat as hf
from hybridfeat.io import _volume, _volume_files
from tests.helpers import assert_slices, picture, save_dicom, save_nifti, scaled

V = picture(0, (5, 12, 14)).astype(np.int16)  # to the head, the back, the left
PLANES = {
    "axial": V,
    "coronal": V.swapaxes(0, 1)[:, ::-1],
    "sagittal": V.transpose(2, 0, 1)[:, ::-1],
}


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mha", ".mhd", ".nrrd", ".nhdr"])
def test_any_axis_order_and_format_gives_the_same_slices(tmp_path, suffix):
    for code in ["LPS", "RAS", "SLA", "PIR", "ARI", "IPL"]:
        path = tmp_path / f"{code} é{suffix}"
        sitk.WriteImage(sitk.DICOMOrient(sitk.GetImageFromArray(V), code), str(path))
        for plane, expected in PLANES.items():
            assert_slices(hf.read_volume(path, plane=plane), expected)


def test_nifti_from_nibabel_is_upright(tmp_path):
    assert_slices(hf.read_volume(save_nifti(tmp_path / "a.nii", V)), V)


def test_thick_slices_keep_their_proportions(tmp_path):
    path = save_nifti(tmp_path / "a.nii", V, (4, 1, 1))
    shapes = [np.asarray(hf.read_volume(path, plane=plane)[0]).shape for plane in PLANES]
    assert shapes == [(12, 14), (20, 14), (20, 12)]


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_a_4d_volume_needs_a_channel(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    sitk.WriteImage(sitk.JoinSeries([sitk.GetImageFromArray(v) for v in (V, -V)]), str(path))
    with pytest.raises(ValueError, match="modality"):
        hf.load_dataset(path)
    assert_slices(hf.load_dataset(path, modality=1).images, -V)


def test_a_volume_is_not_a_picture(tmp_path):
    with pytest.raises(ValueError, match="read_volume"):
        hf.read_image(save_nifti(tmp_path / "a.nii", V))
    with pytest.raises(ValueError, match="plane='top'"):
        hf.read_volume(tmp_path / "a.nii", plane="top")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.nrrd", "a.dcm"])
def test_a_truncated_volume_is_named(tmp_path, name):
    path = tmp_path / name
    if name == "a.dcm":
        save_dicom(path, V, NumberOfFrames=5)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(V), str(path))
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(OSError, match=name):
        np.asarray(hf.read_volume(path)[-1])


def test_infinity_in_a_volume_names_the_slice(tmp_path):
    voxels = V.astype(np.float32)
    voxels[2, 1, 1] = np.inf
    with pytest.raises(ValueError, match=r"a\.nii \(slice 2\) has infinite"):
        hf.DWTFeatures().transform(hf.read_volume(save_nifti(tmp_path / "a.nii", voxels)))


def test_a_header_past_the_limit_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(1000)))
    with pytest.raises(ValueError, match="limit"):
        hf.read_volume(tmp_path / "a.nii.gz")


def test_shuffled_slices_decompress_each_volume_once(tmp_path, monkeypatch):
    paths = [save_nifti(tmp_path / f"{i}.nii.gz", picture(100 + i, (40, 8, 8))) for i in range(6)]
    slices = [image for path in paths for image in hf.read_volume(path)]
    np.random.default_rng(0).shuffle(slices)
    reads, original = [], _volume_files._nibabel_voxels
    monkeypatch.setattr(
        _volume_files, "_nibabel_voxels", lambda path: reads.append(path) or original(path)
    )
    _volume._recently_read.cache_clear()
    monkeypatch.setattr(
        _volume._recently_read.cache, "getsizeof", lambda _: _volume.CACHE_BYTES // 2
    )
    model = hf.DWTFeatures(image_size=32, n_jobs=1)
    features = model.transform(slices)
    assert len(reads) == len(paths)
    assert_allclose(features, model.transform([np.asarray(s) for s in slices]), atol=1e-5)


def test_a_change_to_detached_voxels_is_seen(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(V), str(tmp_path / "a.mhd"))
    assert_slices(hf.read_volume(tmp_path / "a.mhd"), V)
    (tmp_path / "a.raw").write_bytes((-V).tobytes())
    assert_slices(hf.read_volume(tmp_path / "a.mhd"), -V)


@pytest.mark.parametrize(
    ("pixels", "tags", "expected"),
    [
        (V[0].astype(np.uint16), {}, V[0]),
        (V[0].astype(np.uint16), {"PhotometricInterpretation": "MONOCHROME1"}, -V[0]),
        (V[0] - 100, {}, V[0]),
        (V[0], {"RescaleSlope": -0.5, "RescaleIntercept": 7}, -V[0]),
        (V[0] * 9, {"syntax": uid.ExplicitVRBigEndian}, V[0]),
        (V[0], {"syntax": uid.ImplicitVRLittleEndian}, V[0]),
        (V[0], {"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]}, V[0, :, ::-1]),
        (V[0], {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]}, V[0]),
    ],
)
def test_dicom_pixels(tmp_path, pixels, tags, expected):
    path = save_dicom(tmp_path / "IM0001", pixels, **tags)
    assert_allclose(hf.read_image(path), scaled(expected), atol=1e-6)
    assert_slices(hf.read_volume(path), [expected])


def test_compressed_multi_frame_dicom(tmp_path):
    data = pydicom.dcmread(save_dicom(tmp_path / "a.dcm", V, NumberOfFrames=5))
    assert_slices(hf.read_volume(tmp_path / "a.dcm"), V)
    data.compress(uid.RLELossless)
    data.save_as(tmp_path / "b.dcm")
    assert_slices(hf.read_volume(tmp_path / "b.dcm"), V)


def test_series_are_ordered_by_position_and_kept_apart(tmp_path):
    names = iter(np.random.default_rng(0).permutation(10))
    for (patient, sign), z in itertools.product([("007", 1), ("7", -1)], range(5)):
        tags = {"PatientID": patient, "InstanceNumber": -z, "SeriesDescription": f"T{patient}"}
        save_dicom(tmp_path / f"{next(names)}", sign * V[z], 3 * z, f"1.{sign + 2}", **tags)
    data = hf.load_dataset(tmp_path)
    assert data.target is None
    assert_slices(data.images[data.groups == "007"], V)
    assert_slices(data.images[data.groups == "7"], -V)
    assert_array_equal(hf.load_dataset(tmp_path, modality="t7").groups, ["7"] * 5)
    assert np.asarray(hf.read_volume(tmp_path, plane="coronal")[0]).shape == (15, 14)
    with pytest.raises(ValueError, match="T007"):
        hf.load_dataset(tmp_path, modality="flair")
