"""The logistic classifier, the threshold for a sensitivity, and the linear SVM's weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

import hybridfeat as hf
from hybridfeat.prediction import predict_scores
from tests.helpers import TinyNet


def noisy(count, strength, seed=0, width=30):
    """Give rows, labels and the labels' true probabilities."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, width))
    chance = expit(strength * X[:, :4].sum(1) / 2)
    return X, np.where(random.random(count) < chance, "tumor", "well"), chance


@pytest.mark.parametrize("classes", [2, 3])
def test_linear_weights_are_scikit_learns(classes):
    X, y = make_blobs(45, 60, centers=classes, cluster_std=20, random_state=0)
    for ours, theirs in [
        (hf.SVMClassifier("linear", C=0.01), SVC(kernel="linear", C=0.01)),
        (hf.LogisticClassifier(0.01), LogisticRegression(alpha=100, tol=1e-9, max_iter=10**4)),
    ]:
        assert_allclose(ours.fit(X, y).coef_, theirs.fit(X, y).coef_, atol=1e-4)
        assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-2)
    assert not hasattr(hf.SVMClassifier().fit(X, y), "coef_")


@pytest.mark.parametrize("strength", [0, 3])
def test_logistic_probabilities_are_near_the_true_ones(strength):
    (X, y, _), (new, _, chance) = noisy(300, strength), noisy(1000, strength, 1)
    found = hf.LogisticClassifier().fit(100 * X, y).predict_proba(100 * new)[:, 0]
    assert np.abs(found - chance).mean() < 0.12


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
@pytest.mark.parametrize(("pos_label", "positive"), [(None, "tumor"), ("well", "well")])
def test_new_cases_are_found_at_the_wanted_sensitivity(estimator, pos_label, positive):
    (X, y, _), (new, truth, _) = noisy(6000, 2, width=5), noisy(8000, 2, 1, width=5)
    model = hf.SensitivityClassifier(estimator, sensitivity=0.9, pos_label=pos_label)
    predicted = model.fit(X, y, np.arange(6000)).predict(new)
    assert np.mean(predicted[truth == positive] == positive) == pytest.approx(0.9, abs=0.025)
    assert_array_equal(predict_scores(model, new)["predicted"], predicted)


def test_the_threshold_comes_from_other_patients():
    X, y, _ = noisy(100, 0)
    model = hf.SensitivityClassifier(KNeighborsClassifier(3), sensitivity=0.9)
    # A patient's own copies would give every held-out case a score of 1.
    assert model.fit(X.repeat(6, 0), y.repeat(6), np.arange(100).repeat(6)).threshold_ < 0.5


def test_a_recipe_extracts_once_and_its_file_keeps_the_threshold(phantoms, tmp_path):
    model = hf.make_recipe("deep", backbone=TinyNet(), classifier="softmax", sensitivity=0.9)
    model.set_params(features__deep__image_size=32, features__cache=False)
    TinyNet.batches.clear()
    model.fit(phantoms.images, phantoms.target)

    assert len(phantoms) <= sum(TinyNet.batches) < 1.5 * len(phantoms)
    model = hf.make_recipe("texture", sensitivity=0.9).set_params(features__texture__image_size=32)
    model.fit(phantoms.images, phantoms.target)
    hf.save(model, tmp_path / "model.hf", score={"auc": 0.9})
    table = hf.predict_table(hf.load(tmp_path / "model.hf"), phantoms.images)
    assert_array_equal(table["predicted"] == "tumor", table["proba_tumor"] >= model[-1].threshold_)
    assert_array_equal(table["predicted"], model.predict(phantoms.images))
    assert hf.read_model_info(tmp_path / "model.hf")["score"] == {"auc": 0.9}


def test_a_sensitivity_that_cannot_be_set_is_refused():
    X, y, _ = noisy(30, 1)
    model = hf.SensitivityClassifier(LogisticRegression())
    with pytest.raises(ValueError, match="Merge the labels into two"):
        model.fit(X, np.arange(30) % 3)
    with pytest.raises(ValueError, match="two or more patients"):
        model.fit(X, y, np.where(y == "tumor", -1, np.arange(30)))
    with pytest.warns(UserWarning, match="too few cases of 'tumor'"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="between 0 and 1"):
        hf.make_recipe("texture", sensitivity=95)
