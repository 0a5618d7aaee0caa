import json
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier
from sklearn.feature_selection import RFECV, SelectFromModel
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import hybridfeat as hf
from hybridfeat.io import as_slices
from tests.helpers import tiny_hybrid

RNG = np.random.default_rng(0)
GROUPS = np.arange(120).repeat(4)
Y = RNG.integers(0, 2, 120)[GROUPS]
X = RNG.normal(size=(120, 6))[GROUPS] + RNG.normal(0, 0.01, (480, 6))
NEAREST = KNeighborsClassifier(1)
BY_SLICE = KFold(5, shuffle=True, random_state=0)


def accuracy(result):
    return result.metrics.loc["accuracy", "value"]


def test_random_labels_per_patient_score_at_chance():
    result = hf.evaluate(NEAREST, X, Y, groups=GROUPS)
    assert cross_val_score(NEAREST, X, Y, cv=BY_SLICE).mean() > 0.95
    assert abs(accuracy(result) - 0.5) < 0.12
    assert_array_equal(result.predictions[["true", "group"]].T, [Y, GROUPS])
    assert result.predictions.groupby("group")["fold"].nunique().max() == 1
    assert len(result.per_fold) == 10
    assert np.average(
        result.per_fold["accuracy"], weights=result.per_fold["images"]
    ) == pytest.approx(accuracy(result))


def test_random_labels_per_copied_image_score_at_chance():
    originals = hf.make_phantoms(120, n_slices=1, size=64, random_state=0).images
    images = [
        (originals[g].source * (0.4 + 0.2 * (i % 4))).astype(np.uint8) for i, g in enumerate(GROUPS)
    ]
    model = make_pipeline(hf.DWTFeatures(image_size=32), NEAREST)
    result = hf.evaluate(model, images, Y, cv=5)
    assert cross_val_score(model, images, Y, cv=BY_SLICE).mean() > 0.9
    assert abs(accuracy(result) - 0.5) < 0.12
    assert not result.patient_wise
    assert "not patient-wise" in repr(result)


class Witness(ClassifierMixin, BaseEstimator):
    """Fails when it is asked about a patient, in column 0, that it was trained on."""

    def __init__(self, value=0):
        self.value = value

    def fit(self, X, y):
        self.seen_, self.classes_ = set(X[:, 0]), np.unique(y)
        return self

    def predict_proba(self, X):
        assert not self.seen_ & set(X[:, 0]), "a patient is on both sides"
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return self.predict_proba(X).argmax(1)


def grid(estimator=None, key="value", **options):
    return GridSearchCV(estimator or Witness(), {key: [0, 1]}, error_score="raise", **options)


@pytest.mark.parametrize(
    "estimator",
    [
        grid(),
        grid(cv=BY_SLICE),
        grid(cv=GroupKFold(3)),
        make_pipeline(FunctionTransformer(), grid(cv=3)),
        grid(grid(cv=2), "estimator__value", cv=2),
        CalibratedClassifierCV(Witness()),
        CalibratedClassifierCV(Witness(), ensemble=False),
        grid(CalibratedClassifierCV(Witness()), "estimator__value"),
        StackingClassifier([("a", Witness())]),
    ],
)
def test_inner_splits_respect_patients(estimator):
    order = np.random.default_rng(0).permutation(480)
    groups, before = GROUPS[order], repr(estimator)
    assert (
        len(hf.evaluate(estimator, groups[:, None], Y[order], groups=groups, cv=2).predictions)
        == 480
    )
    assert repr(estimator) == before


def test_groups_reach_our_search_and_a_users_own_fit():
    class Own(DummyClassifier):
        def fit(self, X, y, groups=None):
            self.groups_ = groups
            return super().fit(X, y)

    order = np.random.default_rng(0).permutation(480)
    models = {
        "ours": make_pipeline(hf.SerialFusion(), hf.SVMClassifierCV([0.2], cv=BY_SLICE)),
        "own": make_pipeline(Own()),
    }
    result = hf.compare(models, X[order], Y[order], groups=GROUPS[order], cv=2)
    assert result["ours"].models[0][-1].best_score_ < 0.7
    assert len(set(result["own"].models[0][-1].groups_)) == 60


def test_leaks_in_given_splits_are_kept_out_of_the_headline():
    test = np.r_[0:160:4, 400:480]
    result = hf.evaluate(
        NEAREST, X, Y, groups=GROUPS, cv=[(np.setdiff1d(np.arange(480), test), test)]
    )
    right = result.predictions["true"] == result.predictions["predicted"]
    assert result.n_leaked == 40
    assert_array_equal(result.predictions.index, test)
    assert accuracy(result) == right.loc[400:].mean()
    assert result.as_given.loc["accuracy", "value"] == right.mean()
    assert "as given" in repr(result)


def test_splits_that_leak_everything_have_no_headline(tmp_path):
    result = hf.evaluate(
        NEAREST, X, Y, groups=GROUPS, cv=[(np.arange(0, 480, 2), np.arange(1, 480, 2))]
    )
    assert result.metrics.isna().all(axis=None)
    result.write(tmp_path)
    assert "That leaves none" in (tmp_path / "report.html").read_text()


def test_a_class_with_few_patients():
    y = np.where(GROUPS < 3, "rare", np.where(Y, "a", "b"))
    with pytest.warns(UserWarning, match='3 folds.*"rare"'):
        result = hf.evaluate(hf.SVMClassifierCV([1]), X, y, groups=GROUPS)
    assert result.metrics.notna().all(axis=None)
    with pytest.raises(ValueError, match='"rare" has one patient'):
        hf.evaluate(NEAREST, X[8:], y[8:], groups=GROUPS[8:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": Y[1:]}, "y has the shape"),
        ({"y": None}, "no labels"),
        ({"y": 0 * Y}, "two classes"),
        ({"groups": [None] * 480}, "groups is missing"),
        ({"cv": 1}, "cv=1"),
        ({"cv": "fold"}, "cv='fold'"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        hf.evaluate(NEAREST, X, **{"y": Y, "groups": GROUPS} | change)


def test_compare_pairs_its_differences():
    y = (X[:, 0] > 0).astype(int)
    result = hf.compare(
        {"dummy": DummyClassifier(), "svm": SVC(), "twin": SVC()}, X, y, groups=GROUPS, cv=3
    )
    gain = result.differences.loc["svm", "dummy", "accuracy"]
    assert gain["value"] == pytest.approx(accuracy(result["svm"]) - accuracy(result["dummy"]))
    assert 0.2 < gain["low"] < gain["value"] < gain["high"]
    assert_allclose(result.differences.loc["twin", "svm", "auc"], 0)
    assert_array_equal(result["svm"].predictions["fold"], result["dummy"].predictions["fold"])
    assert "svm minus dummy" in result._repr_html_()


def test_an_outside_set_is_checked_against_training(phantoms):
    training, outside = phantoms[:30], phantoms[27:]
    model = make_pipeline(tiny_hybrid(), hf.SVMClassifier()).fit(training.images, training.target)
    result = hf.evaluate_fitted(model, outside.images, outside.target, training=training)
    assert result.n_leaked == 3
    assert accuracy(result) == model.score(outside.images[3:], outside.target[3:])
    with pytest.raises(ValueError, match="TUMOR"):
        hf.evaluate_fitted(model, outside.images, np.char.upper(outside.target))


def test_the_report_is_self_contained_and_keeps_text_as_text(phantoms, tmp_path):
    y = np.array(["<b>x</b>", "=1+1", r"$\bad{$"])[np.arange(48) // 3 % 3]
    model = make_pipeline(tiny_hybrid(), hf.SVMClassifierCV([0.5, 1]))
    result = hf.evaluate(model, phantoms.images, y, groups=phantoms.groups, cv=3)
    result.write(tmp_path)
    tags, parser, page = [], HTMLParser(), (tmp_path / "report.html").read_text()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert "<b>x</b>" not in page + result._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert all(
        attributes["src"].startswith("data:") for _, attributes in tags if "src" in attributes
    )
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert {"Confusion matrix", "ROC", "Calibration", "Search over sigma", "PCA"} < {
        a.get("alt") for _, a in tags
    }
    assert "'=1+1" in set(pd.read_csv(tmp_path / "predictions.csv")["true"])
    stored = json.loads((tmp_path / "metrics.json").read_text())
    assert stored["metrics"]["accuracy"]["value"] == pytest.approx(accuracy(result))


def test_plots_draw_on_the_given_axes(phantoms):
    ax = Figure().add_subplot()
    search = GridSearchCV(
        make_pipeline(hf.SVMClassifier()), {"svmclassifier__sigma": [0.5, 2]}, cv=2
    ).fit(X, Y)
    assert hf.plot_sigma(search, ax=ax) is ax
    assert_allclose(ax.lines[-1].get_ydata(), search.cv_results_["mean_test_score"])
    assert len(hf.plot_subbands(phantoms.images[0], transform="contourlet").images) == 13


class NeedsGroups(DummyClassifier):
    def fit(self, X, y, groups=None):
        assert groups is not None
        return super().fit(X, y)


def swapping(base, *candidates):
    return GridSearchCV(
        Pipeline([("step", base)]), {"step": list(candidates)}, cv=2, error_score="raise"
    )


@pytest.mark.parametrize(
    "estimator",
    [
        swapping(NeedsGroups(), NeedsGroups(), NEAREST),
        swapping(NEAREST, NeedsGroups()),
        GridSearchCV(AdaBoostClassifier(), {"n_estimators": [2]}, cv=GroupKFold(2)),
        make_pipeline(SelectFromModel(AdaBoostClassifier(n_estimators=2)), NeedsGroups()),
        make_pipeline(SelectFromModel(RidgeCV()), NEAREST),
        grid(
            make_pipeline(RFECV(LogisticRegression(), cv=2), DummyClassifier()),
            "dummyclassifier__random_state",
            cv=2,
        ),
        StackingClassifier([("svm", hf.SVMClassifier())], cv=2),
    ],
)
def test_groups_find_their_way_through_composites(estimator):
    assert abs(accuracy(hf.evaluate(estimator, X, Y, groups=GROUPS, cv=2)) - 0.5) < 0.15


def test_what_cannot_keep_patients_together_is_refused():
    with pytest.raises(ValueError, match="cannot keep patients together"):
        hf.evaluate(grid(StackingClassifier([("a", Witness())]), "a__value"), X, Y, groups=GROUPS)


def test_pairwise_scores_are_not_read_as_class_scores():
    assert (
        "auc"
        not in hf.evaluate(SVC(decision_function_shape="ovo"), X, GROUPS % 3, cv=2).metrics.index
    )


@pytest.mark.parametrize("form", [list, pd.Series, pd.DataFrame])
def test_the_model_gets_training_masks_alone(phantoms, form):
    def has_mask(images):
        return np.array([[image.mask is not None] for image in as_slices(images)], float)

    class Peeker(DummyClassifier):
        def fit(self, X, y):
            assert X.all()
            return super().fit(X, y)

        def predict(self, X):
            assert not X.any()
            return super().predict(X)

    model = make_pipeline(FunctionTransformer(has_mask), Peeker())
    assert accuracy(hf.evaluate(model, form(phantoms.images), phantoms.target, cv=2)) == 0.5
