import itertools
import pickle

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

import hybridfeat as hf
from hybridfeat.io import sequence_name
from tests.helpers import LESION, assert_slices, head, save_nifti, save_series, scaled

NAMES = {
    "flair": "AX T2 FLAIR|t2_tirm_tra_dark-fluid|sub-01_FLAIR|x-t2f|Sag CUBE FLAIR +C|T2FLAIR"
    "|t2_space_da-fl_sag",
    "t2": "AX T2 FSE|t2_tse_tra|sub-01_T2w|eT2W_TSE|p1_t2|Ax T2 PROPELLER|AX T2 POST",
    "t1": "t1_mprage_sag|sub-01_ses-post_T1w|x-t1n|Ax T1 FLAIR|T1 PRE|sT1W_3D_TFE|MPRAGE"
    "|T1 w/o contrast|T1 pre-gad|t1_tirm_tra_dark-fluid",
    "t1c": "T1 POST|x_t1ce|T1wCE|sub-01_ce-gad_T1w|Ax T1 FSPGR+C|t1_mprage_tra_KM|T1Gd|T1W_SE GADO"
    "|AX T1 FLAIR POST|3D BRAVO +C",
    "t2star": "AX T2* GRE|t2_fl2d_tra_hemo|sub-01_T2starw",
    "swi": "t2_swi3d_tra",
    "adc": "ep2d_diff_ADC",
    "dwi": "ep2d_diff_3scan_trace|Ax DWI",
    None: "localizer|pat1|test2|t100|scan7",
}


@pytest.mark.parametrize("name", NAMES)
def test_sequence_names(name):
    assert {text: sequence_name(text) for text in NAMES[name].split("|")} == dict.fromkeys(
        NAMES[name].split("|"), name
    )


def test_a_scan_is_a_small_lazy_value(tmp_path):
    files = {
        name: save_nifti(tmp_path / f"{name}.nii", head(len(name))) for name in ("FLAIR", "t1ce")
    }
    scan = hf.read_scan(files, mask=save_nifti(tmp_path / "m.nii", LESION))
    assert len(pickle.dumps(scan)) < 2000
    assert pickle.loads(pickle.dumps(scan)) == scan != scan.without_mask()
    assert scan.sequences == ("flair", "t1c")
    assert_array_equal(scan.mask, nibabel.load(tmp_path / "m.nii").get_fdata())
    image = scan.slices()[1]
    assert image.scan is scan
    assert_allclose(image, np.dstack([scaled(head(5)[1]), scaled(head(4)[1])]), atol=1e-6)
    assert_array_equal(image.mask, LESION[1])
    assert image.without_mask().scan.mask is None
    with pytest.raises(AttributeError):
        scan.patient = "x"


def test_all_48_orientations_give_the_same_slices_under_the_files_own_numbers(tmp_path):
    voxels = head(0, (4, 9, 11))
    upright = nibabel.load(save_nifti(tmp_path / "a.nii", voxels, (1, 1, 1)))
    for axes, signs in itertools.product(itertools.permutations(range(3)), np.ndindex(2, 2, 2)):
        turned = upright.as_reoriented(np.column_stack([axes, 1 - 2 * np.array(signs)]))
        turned.to_filename(path := tmp_path / f"{axes}{signs}.nii")
        for plane, stored_axis in zip(["sagittal", "coronal", "axial"], axes, strict=True):
            slices = hf.read_scan(path).slices(plane)
            assert_array_equal(list(slices), list(hf.read_volume(tmp_path / "a.nii", plane=plane)))
            for image in slices:
                own = np.take(turned.get_fdata(), image.index, stored_axis)
                assert_array_equal(np.sort(image.stored(), None), np.sort(own, None))


def ball(path, spacing, shape, origin, centre=(0, 0, 0)):
    """Store a ball of 40 mm whose brightness is a linear function of the place in space."""
    affine = nibabel.affines.from_matvec(np.diag(spacing), origin)
    places = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    inside = np.linalg.norm(places - centre, axis=-1) < 40
    nibabel.Nifti1Image(inside * (500 + places @ [1.0, 2, 3]), affine).to_filename(path)
    return path


@pytest.mark.filterwarnings("error")
def test_sequences_on_other_grids_are_resampled_by_their_headers(tmp_path):
    flair = ball(tmp_path / "a.nii", (2, 2, 4), (48, 48, 24), (-47, -47, -46))
    t2 = ball(tmp_path / "b.nii", (-3, 1.5, 2.5), (34, 70, 40), (50, -52, -49))
    scan = hf.read_scan({"flair": flair, "t2": t2})
    first, second = (scan.to_nifti(name).get_fdata()[14:34, 14:34, 7:17] for name in scan.sequences)
    assert_allclose(second, first, atol=0.01)
    assert {np.asarray(image).shape for image in scan.slices()} == {(48, 48, 2)}


def test_heads_that_do_not_coincide_are_named(tmp_path):
    flair = ball(tmp_path / "a.nii", (2, 2, 2), (60, 60, 60), (-60, -60, -60))
    t2 = ball(tmp_path / "b.nii", (3, 3, 3), (40, 40, 40), (-50, -60, -60), centre=(12, 0, 0))
    with pytest.warns(UserWarning, match=r"flair and t2 of .*a\.nii do not coincide"):
        hf.read_scan({"flair": flair, "t2": t2}).slices()


def test_a_study_gives_its_sequences_and_patient(tmp_path):
    for seed, name in enumerate(["T1 POST", "AX T2 FLAIR", "3-pl T2 FLAIR loc", "AX T2 FSE"]):
        save_series(tmp_path, head(seed), name)
    save_series(tmp_path, head(9), "AX T2 FLAIR MPR", ImageType=["DERIVED", "SECONDARY"])
    with pytest.warns(UserWarning, match="Left out.*MPR"):
        scan = hf.read_scan(tmp_path)
    assert (scan.sequences, scan.patient) == (("flair", "t2", "t1c"), "p1")
    for name, seed in {"flair": 1, "t2": 3, "t1c": 0}.items():
        assert_slices(scan.select([name]).slices(), head(seed))
    save_series(tmp_path, head(), "AX T2 FLAIR", PatientID="p2")
    with pytest.raises(ValueError, match="2 studies"):
        hf.read_scan(tmp_path)


def test_a_scan_that_is_recut_says_so(tmp_path):
    with pytest.warns(UserWarning, match="acquired as axial slices, and is recut into coronal"):
        hf.read_scan(save_series(tmp_path, head(), "FLAIR")).slices("coronal")


def test_a_flipped_bit_in_a_compressed_volume_is_an_error(tmp_path):
    path = save_nifti(tmp_path / "a.nii.gz", head(0, (20, 32, 32)))
    content = bytearray(path.read_bytes())
    for place in range(len(content) // 2, len(content) // 2 + 20):
        content[place] ^= 1
        path.write_bytes(content)
        content[place] ^= 1
        with pytest.raises(OSError, match=r"a\.nii\.gz"):
            np.asarray(hf.read_volume(path)[0])


def test_itk_gets_ascii_paths_alone(tmp_path, monkeypatch):
    (folder := tmp_path / "Müller").mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(head()), str(folder / "мозг.mhd"))
    names, original = [], sitk.ImageFileReader.SetFileName
    monkeypatch.setattr(
        sitk.ImageFileReader, "SetFileName", lambda r, name: names.append(name) or original(r, name)
    )
    assert_slices(hf.read_volume(folder / "мозг.mhd"), head())
    assert names and "".join(names).isascii()


def test_sequences_in_an_array_are_never_mixed_to_grey_in_silence():
    stack = np.stack([head(seed) for seed in range(4)], -1)
    with pytest.raises(ValueError, match="4 channels that are not a colour picture"):
        hf.DWTFeatures().transform(stack)
    with pytest.warns(UserWarning, match="mixed to grey"):
        hf.DWTFeatures().transform(stack[..., :3])


def test_phantom_scans_have_sequences_and_healthy_patients():
    data = hf.make_phantoms(4, n_slices=12, size=48, modality=["flair", "t1"], random_state=0)
    scans = list(dict.fromkeys(image.scan for image in data.images))
    assert [scan.mask.any() for scan in scans] == [False, True, False, True]
    assert [image.mask.any() for image in data.images] == list(data.target == "tumor")
    flair, t1 = (scans[1].to_nifti(name).get_fdata() for name in ("flair", "t1"))
    contrasts = [v[scans[1].mask].mean() / np.median(v[v > 0.2 * v.max()]) for v in (flair, t1)]
    assert contrasts[0] > 1.5 > 0.9 > contrasts[1]
