"""The mark on input that is unlike a model's training data."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hybridfeat as hf
from hybridfeat.familiarity import Gaussian, learn_familiarity
from hybridfeat.io import VoxelArray
from hybridfeat.prediction import predict_scores, summarise_scans, why_unchecked
from tests.helpers import TinyNet, dwt_svm, picture, small_recipe

STRANGE = [np.zeros((64, 64)), picture(0, (64, 64)), np.indices((64, 64)).sum(0) // 8 % 2]


def patients(count, seed):
    """Give ten rows for each patient, which share most of their noise."""
    random = np.random.default_rng(seed)
    rows = random.standard_normal((count, 1, 40)) + 0.3 * random.standard_normal((count, 10, 40))
    return rows.reshape(-1, 40) * np.logspace(-2, 2, 40), np.arange(count).repeat(10)


def test_held_out_distances_are_those_of_a_fit_without_the_patient(monkeypatch):
    monkeypatch.setattr("hybridfeat.familiarity._spaces._SHRINKAGE", 1e-12)
    X, groups = patients(8, 0)
    X, was_fitted = X[:, 18:24], np.arange(80) % 7 > 0
    found = Gaussian.fit(X[was_fitted]).held_out_log_distance(X, was_fitted, groups)
    for patient in range(8):
        others = EmpiricalCovariance().fit(X[was_fitted & (groups != patient)])
        expected = others.mahalanobis(X[groups == patient])
        assert_allclose(np.expm1(found[groups == patient]), expected, rtol=1e-6)


@pytest.mark.parametrize("known", [True, False])
def test_few_new_patients_are_marked_and_most_from_another_source(known):
    (X, groups), (new, _) = patients(80, 0), patients(400, 1)
    familiarity = learn_familiarity(X, groups % 2, groups if known else None, None)
    assert familiarity.is_unfamiliar(new, None).mean() < 0.04
    assert familiarity.is_unfamiliar(new + 1.5 * X.std(0), None).mean() > 0.9


@pytest.mark.parametrize("name", ["texture", "hybrid", "lesion", "finetune", "capsnet"])
def test_each_kind_of_recipe_marks_pictures_that_are_no_heads(name, phantoms, tmp_path):
    model = small_recipe(name).fit(phantoms.images[:36], phantoms.target[:36])
    X = [*STRANGE, *phantoms.images[36:]]
    table = hf.predict_table(model, X)
    assert table["unfamiliar"][:3].all()
    assert table["unfamiliar"][3:].mean() <= 0.25
    assert_allclose(table.filter(like="proba_"), model.predict_proba(X), atol=1e-6)
    assert why_unchecked(model) is None
    if name == "texture":
        hf.save(model, tmp_path / "model.hf")
        assert hf.predict_table(hf.load(tmp_path / "model.hf"), X).equals(table)


@pytest.mark.parametrize("name", ["deep", "lesion"])
def test_the_check_costs_no_pass_of_the_network(name, phantoms):
    model = hf.make_recipe(name, backbone=TinyNet(), epochs=1, cache=False)
    model.set_params(**{key: 32 for key in model.get_params() if key.endswith("image_size")})
    model.fit(phantoms.images[:24], phantoms.target[:24])
    passes = []
    for predict in (model.predict_proba, lambda X: hf.predict_table(model, X)):
        TinyNet.batches.clear()
        predict(phantoms.images[24:])
        passes.append(sum(TinyNet.batches))
    assert passes[0] == passes[1] >= 24


def test_a_search_and_a_pipeline_pass_on_their_recipes_marks(phantoms):
    recipe = small_recipe("texture").set_params(classifier=hf.SVMClassifier())
    search = GridSearchCV(recipe, {"classifier__C": [1, 10]}, cv=2)
    for model in (search, make_pipeline(hf.HeadCrop(), hf.Augmented(recipe, views="mirror"))):
        model.fit(phantoms.images, phantoms.target)
        marks = hf.predict_table(model, [STRANGE[1], phantoms.images[0]])["unfamiliar"]
        assert marks.tolist() == [True, False]


def test_a_model_with_no_check_says_why(phantoms):
    with pytest.warns(UserWarning, match="Too few rows"):
        tiny = small_recipe("texture").fit(phantoms.images[:6], phantoms.target[:6])
    for model, cause in [
        (dwt_svm().fit(phantoms.images, phantoms.target), "no recipe"),
        (hf.load(Path(__file__).with_name("stored") / "radiomics.hf"), "earlier hybridfeat"),
        (tiny, "fewer than three patients"),
    ]:
        assert hf.predict_table(model, STRANGE)["unfamiliar"].isna().all()
        assert cause in why_unchecked(model)


def test_scans_are_marked_by_slice_models_and_by_scan_models():
    data = hf.make_phantoms(17, n_slices=8, size=48, modality="flair", unit="scan", random_state=0)
    *training, usual = data.images
    noise = VoxelArray(picture(0, usual.grid.shape), usual.grid)
    scans = [usual, hf.Scan(("flair",), (noise,), usual.mask_volume)]
    model = hf.make_recipe("scan").set_params(features__blocks=["texture", "intensity"])
    model.fit(training, data.target[:-1])
    assert predict_scores(model, scans, check=True)["unfamiliar"].tolist() == [False, True]

    slices = [image for scan in training for image in scan.slices()]
    model = small_recipe("texture").fit(slices, [image.mask.any() for image in slices])
    new = [image for scan in scans for image in scan.slices()]
    table = hf.predict_table(model, new)
    assert summarise_scans(table, new)["unfamiliar"].tolist() == [False, True]
    assert_array_equal(hf.predict_table(model, new[::-3])["unfamiliar"], table["unfamiliar"][::-3])
