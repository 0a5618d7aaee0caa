"""The lesion recipe on whole scans."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.pipeline import make_pipeline

import hybridfeat as hf
from hybridfeat.lesion._voxels import Stack, blur
from hybridfeat.prediction import lesion_millilitres
from tests.helpers import TinyNet

DATA = hf.make_phantoms(16, n_slices=12, size=64, modality="flair", random_state=0)
TRAIN, TEST = DATA[:120], DATA[120:]
HEALTHY, SICK = TEST.images[0].scan, TEST.images[-1].scan


def recipe(**params):
    features = hf.LesionFeatures(TinyNet(), image_size=112, n_jobs=1, epochs=15, texture_weight=0)
    return make_pipeline(features.set_params(**params), hf.SVMClassifier())


@pytest.fixture(scope="module")
def fitted():
    return recipe().fit(TRAIN.images, TRAIN.target)


def test_the_blur_is_in_millimetres():
    values, spacing = np.random.default_rng(0).random((20, 40, 30), np.float32), np.array([4, 1, 2])
    expected = ndimage.gaussian_filter(values, 3 / spacing)[5:-5, 14:-14, 8:-8]
    assert_allclose(blur(torch.tensor(values), spacing, 3)[5:-5, 14:-14, 8:-8], expected, atol=1e-3)


def test_the_map_outlines_new_lesions_and_gives_their_volume(fitted):
    result = hf.evaluate_fitted(fitted, TEST.images, TEST.target)
    found = hf.locate(fitted, SICK).get_fdata() > 0.5
    dice = 2 * (found & SICK.mask).sum() / (found.sum() + SICK.mask.sum())
    assert result.dice[SICK.patient] == pytest.approx(dice)
    assert len(result.dice) == 3
    assert result.dice.min() > 0.8
    assert "mean Dice" in repr(result)
    assert result.metrics.loc["accuracy", "value"] > 0.92
    true_volume = SICK.mask.sum() * 10 * (200 / 64) ** 2 / 1000
    assert lesion_millilitres(fitted, SICK.slices()) == [pytest.approx(true_volume, rel=0.25)]


def test_no_lesion_is_forced_on_a_healthy_scan(fitted):
    healthy = hf.make_phantoms(12, n_slices=12, size=64, modality="flair", random_state=1)
    images = [image for image in healthy.images if not image.scan.mask.any()]
    assert np.mean(fitted.predict(images) == "normal") >= 0.95
    assert hf.locate(fitted, HEALTHY).get_fdata().max() < 0.5


def test_no_lesion_is_forced_by_a_model_that_saw_no_healthy_scan():
    sick = TRAIN[[image.scan.mask.any() for image in TRAIN.images]]
    model = recipe().fit(sick.images, sick.target)
    assert set(model.predict(HEALTHY.slices())) == {"normal"}
    assert model.score(TEST.images, TEST.target) > 0.9


def test_a_second_lesion_a_tenth_the_size_shows_too(fitted):
    voxels = HEALTHY.to_nifti().get_fdata()
    places = np.moveaxis(np.indices(voxels.shape), 0, -1) * HEALTHY.grid.spacing
    large = np.linalg.norm(places - [40, 80, 70], axis=-1) < 26
    small = np.linalg.norm(places - [70, 125, 130], axis=-1) < 26 / 10 ** (1 / 3)
    voxels[large | small] = 1.9 * np.median(voxels[voxels > 0.2 * voxels.max()])
    scan = hf.read_scan(nibabel.Nifti1Image(voxels, HEALTHY.grid.affine))
    found = hf.locate(fitted, scan).get_fdata() > 0.5
    assert min(found[large].mean(), found[small].mean()) > 0.5
    assert ndimage.label(found)[1] == 2


def test_a_lesion_shows_in_a_scan_of_three_slices(fitted):
    middle, image = SICK.mask.sum((1, 2)).argmax(), SICK.to_nifti()
    thin = hf.read_scan(image.slicer[middle - 1 : middle + 2])
    assert fitted.predict(thin.slices())[1] == "tumor"


def test_a_slice_scores_the_same_alone_in_its_scan_and_in_any_order(fitted):
    expected = fitted.predict_proba(TEST.images)
    order = np.random.default_rng(0).permutation(len(TEST))
    assert_allclose(fitted.predict_proba(TEST.images[order]), expected[order], atol=1e-4)
    hf.clear_cache()
    assert_allclose(fitted.predict_proba(TEST.images[-6:-5]), expected[-6:-5], atol=1e-4)


def test_a_model_of_scans_answers_for_lone_pictures(fitted):
    assert fitted.score([np.asarray(image) for image in TEST.images], TEST.target) > 0.9


def test_the_masks_of_test_rows_change_nothing_with_folds_by_slice():
    data, tested = TRAIN[:48], np.arange(48) % 3 == 1

    def probabilities(images):
        model = recipe(epochs=2).fit(images[~tested], data.target[~tested])
        return model.predict_proba(images[tested])

    scrambled = np.empty(48, object)
    for row, image in enumerate(data.images):
        other = replace(image, scan=replace(image.scan, mask_volume=SICK.mask_volume))
        scrambled[row] = other.with_mask(~image.mask) if tested[row] else other
    assert_array_equal(probabilities(scrambled), probabilities(data.images))


def test_other_labels_keep_the_pooled_columns():
    kinds = np.arange(48) // 24
    features = recipe(epochs=1)[0].fit(TRAIN.images[:48], kinds)
    assert features.transform(TEST.images[:2]).shape == (2, 16)
    assert features.scan_map_ is not None


def test_thin_slices_pass_the_network_once_in_3_mm_and_no_fold_repeats_frozen_work(
    tmp_path, monkeypatch
):
    data = hf.make_phantoms(4, n_slices=120, size=32, modality="flair", random_state=0)
    computed, compute = [], Stack._compute
    monkeypatch.setattr(Stack, "_compute", lambda *a: computed.append(1) or compute(*a))
    TinyNet.batches.clear()
    for _ in range(2):
        hf.clear_cache()
        recipe(epochs=1, mirror=False, cache=tmp_path).fit(data.images, data.target)
    assert (sum(TinyNet.batches), len(computed)) == (4 * 41, 4)


def test_describing_thin_slices_costs_no_further_pass(fitted):
    scan = hf.make_phantoms(1, n_slices=120, size=32, modality="flair").images[0].scan
    fitted.predict(scan.slices())
    TinyNet.batches.clear()
    means = fitted[0].describe(scan.slices())
    assert not TinyNet.batches
    assert_array_equal(means[[59, 61]], means[[60, 60]])
    assert_allclose(means[60], fitted[0].describe([np.asarray(scan.slices()[60])])[0], atol=1e-4)


def test_a_saved_model_keeps_its_map(tmp_path):
    model = recipe(backbone="test_resnet", weights="random", image_size=32, epochs=1)
    hf.save(model.fit(TRAIN.images[:48], TRAIN.target[:48]), tmp_path / "m.hf")
    loaded = hf.load(tmp_path / "m.hf")
    assert_array_equal(loaded.predict_proba(SICK.slices()), model.predict_proba(SICK.slices()))
    assert list(loaded[0].get_feature_names_out()) == ["lesion_score"]
