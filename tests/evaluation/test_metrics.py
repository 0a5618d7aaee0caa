import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin

import hybridfeat as hf
from hybridfeat.evaluation._intervals import metric_table
from hybridfeat.evaluation._metrics import Outcomes, headline


class Echo(ClassifierMixin, BaseEstimator):
    """Takes its input for the probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return self.classes_[X.argmax(1)]


def score(p, y, **options):
    return hf.evaluate_fitted(Echo().fit(p, y), p, y, **options)


def random_predictions(classes):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.arange(1, classes + 1), 40)[rng.integers(0, 40, 300)]  # with ties
    return p, np.array([rng.choice(classes, p=row) for row in p])


def test_the_papers_table():
    y = np.repeat(["tumor", "tumor", "normal", "normal"], [395, 5, 596, 4])
    result = score(np.eye(2)[np.repeat([1, 0, 0, 1], [395, 5, 596, 4])], y)
    values = result.metrics.loc[
        ["accuracy", "precision", "sensitivity", "specificity", "f1", "npv"], "value"
    ]
    assert (100 * values).round(2).tolist() == [99.10, 99.00, 98.75, 99.33, 98.87, 99.17]
    assert result.per_class.loc["tumor", ["tp", "fn", "tn", "fp"]].tolist() == [395, 5, 596, 4]


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_agree_with_scikit_learn(classes):
    p, y = random_predictions(classes)
    predicted, result, members = p.argmax(1), score(p, y), np.eye(classes)[y]
    for mean in ("macro", "micro", "weighted"):
        expected = metrics.precision_recall_fscore_support(
            y, predicted, average=mean, zero_division=0
        )[:3]
        row = result.per_class.loc[mean, ["precision", "sensitivity", "f1", "auc"]]
        assert_allclose(
            row.to_numpy(float), [*expected, metrics.roc_auc_score(members, p, average=mean)]
        )
    tn, fp, fn, _ = metrics.multilabel_confusion_matrix(y, predicted).reshape(-1, 4).T
    assert_allclose(
        result.per_class[["specificity", "npv"]][:classes].T, [tn / (tn + fp), tn / (tn + fn)]
    )
    first = metrics.balanced_accuracy_score(y == 0, predicted == 0)
    assert result.per_class.loc[0, "balanced_accuracy"] == pytest.approx(first)
    bins, gaps = (10 * p.max(1)).astype(int), p.max(1) - (predicted == y)
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "f1": metrics.f1_score(y, predicted, average="binary" if classes == 2 else "macro"),
        "auc": metrics.roc_auc_score(members, p),
        "brier": metrics.brier_score_loss(y, p),
        "calibration_error": sum(abs(gaps[bins == b].sum()) for b in range(10)) / len(y),
    }
    assert_allclose(result.metrics.loc[list(expected), "value"], list(expected.values()))


def test_weighting_a_patient_equals_repeating_it():
    p, y = random_predictions(3)
    o = Outcomes(y, p.argmax(1), p, True, np.arange(300) // 10, 3, None)
    counts = np.random.default_rng(0).integers(0, 4, 30)
    repeated = o[np.arange(300).repeat(counts[o.units])]
    weighted, plain = headline(o, counts[None].astype(float)), headline(repeated, repeated.once())
    assert_allclose(list(weighted.values()), list(plain.values()))


@pytest.mark.parametrize(
    ("positive", "negative"),
    [
        ("tumor", "normal"),
        ("yes", "no"),
        ("abnormal", "normal"),
        ("glioma", "no_tumor"),
        ("Tumor", "no_tumor"),
        (1, 0),
    ],
)
def test_the_tumour_class_is_positive(positive, negative):
    y = np.array([positive, positive, negative, negative])
    p = (np.unique(y) == np.array([[positive]] * 3 + [[negative]])).astype(float)
    assert f"Positive class: {positive}" in " ".join(repr(score(p, y)).split())
    assert score(p, y).metrics.loc["sensitivity", "value"] == 1
    assert score(p, y, pos_label=negative).metrics.loc["sensitivity", "value"] == 0.5
    with pytest.raises(ValueError, match="pos_label='x'"):
        score(p, y, pos_label="x")


def test_patients_are_scored_by_their_mean_probability():
    p = np.array([0.4, 0.45, 0.9, 0.1, 0.2, 0.6])
    p = np.column_stack([1 - p, p])
    result = score(p, [1, 1, 1, 0, 0, 0], groups=list("aaabbb"))
    assert result.metrics.loc["accuracy", "value"] == 0.5
    assert result.per_patient.loc["accuracy"].tolist() == pytest.approx([1, 0.025**0.5, 1])
    assert score(p, [1, 1, 0, 0, 0, 0], groups=list("aaabbb")).per_patient is None


def test_the_interval_covers_the_truth_with_correlated_slices():
    rng, covered = np.random.default_rng(0), []
    for seed in range(200):
        units = np.arange(40).repeat(rng.integers(3, 20, 40))
        right = rng.random(len(units)) < rng.beta(3.2, 0.8, 40)[units]  # 80% on average
        true = units % 2
        _, low, high = metric_table(
            Outcomes(true, true ^ ~right, None, False, units, 2, 1), seed
        ).loc["accuracy"]
        covered.append(low <= 0.8 <= high)
    assert 0.92 <= np.mean(covered) <= 0.98
