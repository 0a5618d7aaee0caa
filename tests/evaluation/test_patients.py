"""Studies about patients: repeats, units, subgroups, clinical columns and outside sets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, confusion_matrix, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import hybridfeat as hf
from tests.helpers import dwt_svm, scan_recipe

RNG = np.random.default_rng(0)
GROUPS = np.arange(45).repeat(3)
Y = np.array(["a", "b", "c"])[GROUPS % 3]
X = RNG.normal(size=(135, 3)) + np.eye(3)[GROUPS % 3]
SITES = pd.Series(np.array(["north", "south"])[GROUPS // 3 % 2], name="site")


def auc(table, label):
    return roc_auc_score(table["true"] == label, table[f"proba_{label}"])


def macro_auc(table):
    return np.mean([auc(table, label) for label in "abc"])


@pytest.fixture(scope="module")
def cohort():
    return hf.make_phantoms(12, n_slices=8, size=32, unit="scan", random_state=0)


def test_the_figures_of_repeated_folds_are_the_means_of_the_repeats():
    result = hf.evaluate(GaussianNB(), X, Y, groups=GROUPS, cv=3, repeats=3)
    repeats = [part for _, part in result.predictions.groupby("repeat")]
    assert all(list(part.index) == list(range(135)) for part in repeats)
    assert result.predictions.groupby(["repeat", "group"])["fold"].nunique().max() == 1
    assert_allclose(result.per_repeat["auc"], list(map(macro_auc, repeats)))
    assert result.per_repeat["auc"].nunique() == 3
    assert_allclose(result.metrics["value"], result.per_repeat.mean()[result.metrics.index])
    assert_allclose(result.auc_per_class.loc["b", "value"], np.mean([auc(p, "b") for p in repeats]))
    assert result.confusion.to_numpy().sum() == pytest.approx(135)
    # Repeats add no patients, so they must not narrow the interval as new patients would.
    once = hf.evaluate(GaussianNB(), X, Y, groups=GROUPS, cv=3)
    widths = [r.metrics.loc["auc", "high"] - r.metrics.loc["auc", "low"] for r in (result, once)]
    assert widths[0] > 0.85 * widths[1]


def test_tables_and_differences_exist_per_patient():
    models = {"bayes": GaussianNB(), "logistic": LogisticRegression()}
    result = hf.compare(models, X, Y, groups=GROUPS, cv=3)
    means = {
        name: result[name]
        .predictions.groupby(["group", "true"])[["proba_a", "proba_b", "proba_c"]]
        .mean()
        .reset_index()
        for name in models
    }
    patients = result.by_patient
    gain = patients.differences.loc[("logistic", "bayes", "auc"), "value"]
    assert gain == pytest.approx(macro_auc(means["logistic"]) - macro_auc(means["bayes"]))
    predicted = means["bayes"].filter(like="proba").idxmax(axis=1).str[-1]
    assert_allclose(
        patients["bayes"].confusion, confusion_matrix(means["bayes"]["true"], predicted)
    )
    assert (result["bayes"].unit, patients["bayes"].unit) == ("row", "patient")
    assert "Paired differences, per patient" in repr(result)


def test_named_folds_and_subgroups():
    by = pd.DataFrame({"site": SITES, "age": 20.0 + GROUPS, "sex": [None, "F", "M"] * 45})
    result = hf.evaluate(GaussianNB(), X, Y, groups=GROUPS, cv=SITES, by=by)
    table = result.predictions
    assert list(table["fold"]) == list(SITES)
    assert list(result.per_fold.index) == ["north", "south"]
    for column, name, rows in [
        ("site", "south", SITES == "south"),
        ("age", "over 42", GROUPS > 22),
    ]:
        assert result.subgroups.loc[(column, name, "auc"), "value"] == pytest.approx(
            macro_auc(table[rows])
        )
    assert result.subgroups.loc[("sex", "unknown", "auc"), "n"] == 45
    assert result.cohort.loc["site: north"].tolist() == ["24 (53%)", *["8 (53%)"] * 3]
    assert result.cohort.loc["age, median (quartiles)", "All"] == "42 (31 to 53)"


def test_labels_of_an_outside_set_can_be_mapped():
    model = GaussianNB().fit(X, np.char.add("glioma ", Y))
    names = {"a": "Glioma A", "b": "glioma b_tumor", "c": "no_tumor"}
    outside = pd.Series(Y).map(names)
    mapping = {"Glioma A": "glioma a", "glioma b_tumor": "glioma b", "no_tumor": None}
    with pytest.raises(ValueError, match="--map no_tumor= ") as error:
        hf.evaluate_fitted(model, X, outside)
    assert f"label_map={mapping}" in str(error.value)
    result = hf.evaluate_fitted(model, X, outside, groups=GROUPS, by=SITES, label_map=mapping)
    expected = accuracy_score(np.char.add("glioma ", Y[Y != "c"]), model.predict(X[Y != "c"]))
    assert result.metrics.loc["accuracy", "value"] == pytest.approx(expected)


def test_a_threshold_is_reported_for_its_own_class():
    model = hf.SensitivityClassifier(GaussianNB(), sensitivity=0.9, pos_label="a")
    y = np.where(Y == "a", "a", "z")
    result = hf.evaluate(model, X, y, groups=GROUPS, cv=3)
    assert result.pos_label == "a"
    assert result.metrics.loc["sensitivity", "value"] > 0.8
    assert "set in training to find 90%" in result.answer
    patients = result.by_patient.predictions
    assert list(patients["predicted"] == "a") == list(patients["proba_a"] >= patients["threshold"])
    with pytest.raises(ValueError, match="another positive class"):
        hf.evaluate(model, X, y, pos_label="z")


def test_the_answer_says_when_a_model_is_at_chance():
    shuffled = np.random.default_rng(1).permutation(Y[::3]).repeat(3)
    weak, sound = (hf.evaluate(GaussianNB(), X, y, groups=GROUPS, cv=3) for y in (shuffled, Y))
    assert (weak.score["beats_chance"], sound.score["beats_chance"]) == (False, True)
    assert "no better than chance" in weak.answer
    assert "no better than chance" not in sound.answer
    assert sound.score["value"] == pytest.approx(macro_auc(sound.predictions))


def test_clinical_columns_are_compared_with_the_images(cohort):
    model = scan_recipe(clinical=["age", "sex"])
    result = hf.evaluate(model, cohort.frame, cohort.target, cv=2)
    assert (result.unit, result.n_repeats) == ("patient", 3)
    assert list(result.comparison.evaluations) == ["clinical alone", "images alone", "both"]
    alone = hf.evaluate(scan_recipe(), cohort.images, cohort.target, cv=2)
    pd.testing.assert_frame_equal(result.comparison["images alone"].predictions, alone.predictions)
    assert "both minus clinical alone" in repr(result)


@pytest.mark.parametrize(
    ("column", "message"),
    [("label", "label itself"), ("copy", "label itself"), ("years", "has the text '>89'")],
)
def test_a_clinical_column_that_would_mislead_is_refused(cohort, column, message):
    frame = cohort.frame.assign(copy=cohort.target, years=[*map(str, range(11)), ">89"])
    with pytest.raises(ValueError, match=message):
        hf.evaluate(scan_recipe(clinical=[column]), frame, cohort.target, cv=2)


def test_a_slice_recipe_can_be_compared_with_a_scan_model(cohort):
    slices = hf.make_recipe("texture").set_params(steps=dwt_svm().steps)
    models = {"scan": scan_recipe(), "slices": slices}
    result = hf.compare(models, cohort.images, cohort.target, cv=cohort.frame["site"])
    north = result["slices"].models[0].estimator_
    expected = north.predict_proba(cohort.images[0].slices())[:, 0].mean()
    assert result["slices"].predictions["proba_high"].iloc[0] == pytest.approx(expected)


def test_a_scan_under_two_names_stays_in_one_fold(cohort):
    scans = [*cohort.images, replace(cohort.images[0], patient="another")]
    result = hf.evaluate(scan_recipe(), scans, [*cohort.target, "low"], cv=2)
    assert list(result.predictions.loc[0, "fold"]) == list(result.predictions.loc[12, "fold"])
    assert "1 patients share an image" in repr(result)
