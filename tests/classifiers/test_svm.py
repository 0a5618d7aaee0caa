import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import hybridfeat as hf
from hybridfeat.classifiers import _machine, _svm
from tests.helpers import tiny_hybrid


def problem(classes, n=600):
    X, y = make_classification(
        n, 12, n_informative=8, n_classes=classes, n_clusters_per_class=1, random_state=0
    )
    return X / np.sqrt(X.var(0).sum()), y


@pytest.mark.parametrize("classes", [2, 3, 7])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("limit", [10_000, 100])
def test_it_predicts_as_svc_does(classes, kernel, limit, monkeypatch):
    monkeypatch.setattr(_machine, "MAX_KERNEL_ROWS", limit)
    X, y = problem(classes)
    weights = np.random.default_rng(0).integers(1, 4, 300)
    shared = {"C": 3, "class_weight": {0: 4}}
    ours = hf.SVMClassifier(kernel, sigma=0.7, **shared).fit(
        X[:300], y[:300], sample_weight=weights
    )
    theirs = SVC(kernel=kernel, gamma=0.5 / 0.7**2, **shared).fit(X[:300], y[:300], weights)
    assert np.mean(ours.predict(X) != theirs.predict(X)) < 0.005
    assert_array_equal(ours.predict_proba(X).argmax(1), ours.predict(X))
    if classes == 2:
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


@pytest.mark.parametrize("model", [hf.SVMClassifier(), hf.SVMClassifierCV([0.5, 1])])
@pytest.mark.parametrize("labels", [[False, True], [1, 2, 3], [-5.0, 40.0], list("edcba")])
def test_probabilities_are_informative_and_calibrated(model, labels):
    X, codes = problem(len(labels), 1200)
    y = np.array(labels)[codes]
    p = model.fit(X[:400], y[:400]).predict_proba(X[400:])
    assert_allclose(p.sum(1), 1)
    assert_array_equal(model.classes_[p.argmax(1)], model.predict(X[400:]))
    assert log_loss(y[400:], p) < 0.6 * np.log(len(labels))
    assert abs(p.max(1).mean() - model.score(X[400:], y[400:])) < 0.05


def test_calibration_respects_groups():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(60), 5)
    X, y = rng.normal(0, 0.2, (60, 25))[groups] + rng.normal(0, 0.01, (300, 25)), groups % 2
    new = rng.normal(0, 0.2, (200, 25))
    leaky, honest, unaided = (
        hf.SVMClassifier().fit(X, y, g).predict_proba(new).max(1).mean()
        for g in (np.arange(300), groups, None)
    )
    assert max(honest, unaided) < 0.65 < 0.75 < leaky  # the labels are noise
    assert hf.SVMClassifierCV().fit(X, y).best_score_ < 0.65


def test_a_search_that_scores_labels_does_not_calibrate(monkeypatch):
    monkeypatch.setattr(_svm, "fit_slope", None)
    search = GridSearchCV(hf.SVMClassifier(), {"sigma": [0.5, 1]}, error_score="raise")
    assert search.fit(*problem(3, 150)).best_score_ > 0.7


@pytest.mark.parametrize("cv", [4, StratifiedGroupKFold(4)])
def test_the_search_scores_as_grid_search_does(cv):
    (X, y), groups, sigmas = problem(3, 300), np.arange(300) // 6, [0.2, 0.6, 1.5]
    ours = hf.SVMClassifierCV(sigmas, Cs=[1, 10], cv=cv).fit(X, y, groups)
    grid = {"C": [1, 10], "gamma": [0.5 / s**2 for s in sigmas]}
    theirs = GridSearchCV(SVC(), grid, cv=StratifiedGroupKFold(4)).fit(X, y, groups=groups)
    assert set(ours.cv_results_) == {key.replace("gamma", "sigma") for key in theirs.cv_results_}
    for key in ("split2_test_score", "mean_test_score", "std_test_score", "rank_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])
    assert ours.best_score_ == theirs.best_score_
    assert_array_equal(
        ours.predict(X), hf.SVMClassifier(sigma=ours.sigma_, C=ours.C_).fit(X, y).predict(X)
    )


def test_above_the_limit_no_larger_matrix_is_made(monkeypatch):
    sizes, original = [], _machine.SVC.fit
    monkeypatch.setattr(_machine, "MAX_KERNEL_ROWS", 200)
    monkeypatch.setattr(_machine, "_MOST_ROWS", 200)
    monkeypatch.setattr(
        SVC, "fit", lambda svc, X, *a, **k: sizes.append(X.size) or original(svc, X, *a, **k)
    )
    X, y = problem(3)
    assert hf.SVMClassifierCV([0.01, 1]).fit(X, y).sigma_ == 1
    assert max(sizes) <= 200**2


def test_tiny_classes_still_fit():
    X, y = problem(2, 40)
    y[0] = 2
    assert hf.SVMClassifierCV().fit(X, y).predict_proba(X).shape == (40, 3)
    with pytest.warns(UserWarning, match="Too few"):
        assert hf.SVMClassifierCV().fit(X[:2], ["a", "b"]).predict(X[:2]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "model", [hf.SVMClassifier(sigma=0), hf.SVMClassifierCV([1, -1]), hf.SVMClassifierCV([])]
)
def test_a_bad_sigma_is_named(model):
    with pytest.raises(ValueError, match="sigma"):
        model.fit(*problem(2, 40))


@pytest.mark.parametrize("name", ["svm-rbf", "svm-linear", "knn", "dt", "rf", "softmax"])
def test_every_named_classifier_learns(name):
    X, y = problem(3, 300)
    model = hf.make_classifier(name).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.6
    assert_array_equal(model.predict_proba(X).argmax(1), model.predict(X))


def test_augmented_keeps_views_together_and_learns_them(phantoms, monkeypatch):
    seen, original = [], hf.SVMClassifier._problem
    monkeypatch.setattr(
        hf.SVMClassifier,
        "_problem",
        lambda s, X, y, g, w: seen.append(g) or original(s, X, y, g, w),
    )
    model = hf.Augmented(make_pipeline(tiny_hybrid(), hf.SVMClassifier(C=1000))).fit(
        phantoms.images, phantoms.target
    )
    assert_array_equal(seen[0], np.arange(16).repeat(3 * 8))
    assert model.score([np.asarray(image).T for image in phantoms.images], phantoms.target) == 1


@pytest.mark.parametrize("most", [1000, 60])
def test_growing_from_a_sample_reaches_the_solution_for_all_rows(monkeypatch, most):
    monkeypatch.setattr("hybridfeat.classifiers._machine.MAX_KERNEL_ROWS", 50)
    monkeypatch.setattr("hybridfeat.classifiers._machine._MOST_ROWS", most)
    random = np.random.default_rng(0)
    y = np.arange(600) % 3
    X = random.normal(size=(600, 3)) * 0.4 + np.eye(3)[y]
    machine = hf.SVMClassifier().fit(X, y).machine_
    expected = SVC(C=10, gamma=0.5, decision_function_shape="ovo").fit(X, y).decision_function(X)
    np.testing.assert_allclose(machine.margins(X), expected, atol=0.02)
