import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.data import get_testdata_file

import hybridfeat as hf
from tests.helpers import LESION, assert_slices, head, item, save_dicom, save_frames, save_series

V = head()


def test_enhanced_frames_are_sorted_split_by_echo_and_rescaled(tmp_path):
    order = np.random.default_rng(0).permutation(12)

    def groups(frame):
        return {
            "MREchoSequence": [item(EffectiveEchoTime=10 + 90 * (order[frame] // 6))],
            "PixelValueTransformationSequence": [item(RescaleSlope=1 + frame, RescaleIntercept=0)],
        }

    stored = np.concatenate([V, head(1)])[order]
    slices = hf.read_volume(save_frames(tmp_path / "a.dcm", stored, order % 6, groups))
    true_values = (stored * np.arange(1, 13)[:, None, None])[np.argsort(order)]
    assert_array_equal([image.stored() for image in slices], true_values)
    assert len({image.scan for image in slices}) == 2


@pytest.mark.parametrize(
    "tags",
    [
        [{"DiffusionBValue": 0}, {"DiffusionBValue": 1000}],
        [{"ImageType": ["ORIGINAL", "PRIMARY", part]} for part in "MP"],
    ],
)
def test_two_images_at_each_position_are_two_volumes(tmp_path, tags):
    numbers = iter(np.random.default_rng(0).permutation(12))
    for seed, z in np.ndindex(2, 6):
        number = next(numbers)
        save_dicom(
            tmp_path / f"{number}.dcm", head(seed)[z], z, InstanceNumber=number, **tags[seed]
        )
    assert_slices(hf.read_volume(tmp_path), [*V, *head(1)])


def test_a_mosaic_is_refused_by_name(tmp_path):
    save_series(tmp_path, V[:1], "bold", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    for read in (hf.read_volume, hf.load_dataset, hf.read_scan):
        with pytest.raises(ValueError, match="Siemens mosaic"):
            read(tmp_path)


def test_other_objects_are_passed_over_and_odd_headers_are_read(tmp_path):
    padded = np.where(V > 0, V, -32768).astype(np.int16)
    save_series(tmp_path, padded, "T2", SpacingBetweenSlices=0, PixelPaddingValue=-32768)
    for number, kind in enumerate(["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.4.2"]):
        record = pydicom.dcmread(save_dicom(tmp_path / f"x{number}.dcm", V[0], SOPClassUID=kind))
        del record.PixelData
        record.save_as(tmp_path / f"x{number}.dcm")
    data = hf.load_dataset(tmp_path)
    assert_slices(data.images, V)
    assert "x0.dcm, x1.dcm" in repr(data)


def test_dicom_with_no_preamble_or_ending(tmp_path):
    record = pydicom.dcmread(save_dicom(tmp_path / "IM1", V[0]))
    record.preamble, record.file_meta = None, pydicom.dataset.FileMetaDataset()
    pydicom.dcmwrite(
        tmp_path / "IM1", record, implicit_vr=True, force_encoding=True, little_endian=True
    )
    assert_slices(hf.load_dataset(tmp_path).images, V[:1])


def test_a_missing_file_in_a_series_is_noticed(tmp_path):
    sorted(save_series(tmp_path, V, "T2").iterdir())[2].unlink()
    with pytest.warns(UserWarning, match="unevenly spaced"):
        hf.read_volume(tmp_path)


def test_a_segmentation_with_only_the_lesions_frames_is_the_mask_of_its_study(tmp_path):
    mask = LESION.copy()
    mask[4, 20:22, 5:9] = 1
    save_series(tmp_path, V, "FLAIR", gap=4)
    bits = np.packbits(mask[[4, 1, 2]], bitorder="little").tobytes()
    tags = {
        "BitsAllocated": 1,
        "BitsStored": 1,
        "HighBit": 0,
        "PixelData": bits,
        "SliceThickness": 4,
    }
    kind = pydicom.uid.SegmentationStorage
    save_frames(tmp_path / "d.dcm", mask[:3], [16, 4, 8], SOPClassUID=kind, **tags)
    data = hf.load_dataset(tmp_path)
    assert_array_equal([image.mask for image in data.images], mask)
    assert_array_equal(data.target == "tumor", mask.any((1, 2)))


@pytest.mark.parametrize(
    "name",
    ["MR_small_jpeg_ls_lossless", "MR_small_jp2klossless", "JPGExtended", "SC_rgb_jpeg_gdcm"],
)
def test_compressed_pixels_match_those_of_itk(name):
    path = get_testdata_file(f"{name}.dcm", download=False)
    expected = hf.Slice(sitk.GetArrayFromImage(sitk.ReadImage(path))[0])
    assert_allclose(hf.read_image(path), expected, atol=0.01)
