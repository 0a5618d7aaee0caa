"""Metrics of predictions, under any number of reweightings of the patients at once.

Every function takes or gives one row per reweighting. Weights of 1 give the figures themselves,
and the counts of a resampling give their bootstrap distribution.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

RATES = ("precision", "sensitivity", "specificity", "f1", "npv")
_BINS = 10


@dataclass(frozen=True)
class Outcomes:
    """What was predicted for some images. Classes are numbered from 0."""

    true: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray | None  # (n, classes): higher is likelier
    are_probabilities: bool
    units: np.ndarray  # the patient of each image, numbered from 0
    n_classes: int
    positive: int | None  # with two classes, the one that the rates describe
    repeats: np.ndarray | None = None  # With repeated folds, this is the repeat of each row.

    def __getitem__(self, rows: np.ndarray) -> Outcomes:
        return Outcomes(
            self.true[rows],
            self.predicted[rows],
            None if self.scores is None else self.scores[rows],
            self.are_probabilities,
            np.unique(self.units[rows], return_inverse=True)[1],
            self.n_classes,
            self.positive,
            None if self.repeats is None else self.repeats[rows],
        )

    def each_repeat(self) -> list[Outcomes]:
        """Give the outcomes of each repeat. All repeats test the same images."""
        if self.repeats is None or not len(self.repeats):
            return [self]
        return [self[self.repeats == repeat] for repeat in np.unique(self.repeats)]

    @property
    def n_units(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def once(self) -> np.ndarray:
        """The weights that count each patient once."""
        return np.ones((1, self.n_units))

    def totals(
        self, weights: np.ndarray, cells: np.ndarray, size: int, values: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """Add up the images' values in their cells, each with its patient's weight."""
        table = csr_array(
            (np.broadcast_to(values, cells.shape), (cells, self.units)), (size, self.n_units)
        )
        return (table @ weights.T).T

    def confusion(self, weights: np.ndarray) -> np.ndarray:
        k = self.n_classes
        return self.totals(weights, self.true * k + self.predicted, k * k).reshape(-1, k, k)


def _ratio(top: np.ndarray, bottom: np.ndarray, empty: float = np.nan) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty, float), where=bottom > 0)


def _counts(confusion: np.ndarray) -> dict[str, np.ndarray]:
    tp = confusion.diagonal(axis1=1, axis2=2)
    fn, fp = confusion.sum(2) - tp, confusion.sum(1) - tp
    return {"tp": tp, "fn": fn, "tn": confusion.sum((1, 2))[:, None] - tp - fn - fp, "fp": fp}


def _rates(tp: np.ndarray, fn: np.ndarray, tn: np.ndarray, fp: np.ndarray) -> dict[str, np.ndarray]:
    """As in scikit-learn, a class that is never predicted has a precision of 0."""
    return {
        "accuracy": _ratio(tp + tn, tp + fn + tn + fp),
        "balanced_accuracy": (_ratio(tp, tp + fn) + _ratio(tn, tn + fp)) / 2,
        "precision": _ratio(tp, tp + fp, 0),
        "sensitivity": _ratio(tp, tp + fn),
        "specificity": _ratio(tn, tn + fp),
        "f1": _ratio(2 * tp, 2 * tp + fp + fn, 0),
        "npv": _ratio(tn, tn + fn, 0),
    }


def _auc(o: Outcomes, weights: np.ndarray, scores: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The chance that a member outscores a non-member, with ties counting half."""
    levels, ranks = np.unique(scores, return_inverse=True)
    ins, outs = (
        o.totals(weights, ranks, len(levels), m.astype(float)) for m in (members, ~members)
    )
    return _ratio((ins * (outs.cumsum(1) - outs / 2)).sum(1), ins.sum(1) * outs.sum(1))


def _aucs(o: Outcomes, weights: np.ndarray) -> np.ndarray:
    assert o.scores is not None
    return np.stack([_auc(o, weights, o.scores[:, c], o.true == c) for c in range(o.n_classes)], 1)


def _by_class(o: Outcomes, weights: np.ndarray) -> dict[str, np.ndarray]:
    counts = _counts(o.confusion(weights))
    table = counts | _rates(**counts)
    if o.scores is not None:
        table["auc"] = _aucs(o, weights)
    return table


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return _ratio(np.where(weights > 0, values * weights, 0).sum(1), weights.sum(1))


def headline(o: Outcomes, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Give the main metrics: of the positive class, or macro means over the classes present."""
    return _mean_of_repeats([_headline(part, weights) for part in o.each_repeat()])


def class_aucs(o: Outcomes, weights: np.ndarray) -> dict[Any, np.ndarray]:
    """Give the AUC of each class against the rest, under the class's number."""
    return _mean_of_repeats([dict(enumerate(_aucs(part, weights).T)) for part in o.each_repeat()])


def pooled_auc(o: Outcomes, weights: np.ndarray) -> np.ndarray:
    """Give the headline AUC of all repeats' rows taken together."""
    aucs = _aucs(o, weights)
    return _mean(aucs, ~np.isnan(aucs)) if o.positive is None else aucs[:, o.positive]


def _mean_of_repeats(repeats: list[dict[Any, np.ndarray]]) -> dict[Any, np.ndarray]:
    return {name: np.mean([one[name] for one in repeats], axis=0) for name in repeats[0]}


def _headline(o: Outcomes, weights: np.ndarray) -> dict[str, np.ndarray]:
    table = _by_class(o, weights)
    support = table["tp"] + table["fn"]
    total = support.sum(1)
    metrics = {
        "accuracy": _ratio(table["tp"].sum(1), total),
        "balanced_accuracy": _mean(table["sensitivity"], support > 0),
    }
    for name in (name for name in (*RATES, "auc") if name in table):
        metrics[name] = (
            _mean(table[name], support > 0) if o.positive is None else table[name][:, o.positive]
        )
    if o.scores is not None and o.are_probabilities:
        # As in scikit-learn, the squared error is halved for two classes.
        errors = np.square(o.scores - np.eye(o.n_classes)[o.true]).sum(1) / (
            2 if o.n_classes == 2 else 1
        )
        metrics["brier"] = _ratio(o.totals(weights, 0 * o.true, 1, errors)[:, 0], total)
        confidence, correct, bins = confidence_bins(o)
        metrics["calibration_error"] = _ratio(
            abs(o.totals(weights, bins, _BINS, confidence - correct)).sum(1), total
        )
    return metrics


def confidence_bins(o: Outcomes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each prediction's probability, whether it is right, and which tenth it falls in."""
    assert o.scores is not None
    confidence = o.scores[np.arange(len(o.true)), o.predicted]
    return (
        confidence,
        o.true == o.predicted,
        np.minimum((confidence * _BINS).astype(int), _BINS - 1),
    )


def class_table(o: Outcomes, classes: np.ndarray) -> pd.DataFrame:
    """Give counts and rates of each class against the rest, then their three means."""
    first, *others = (_class_table(part, classes) for part in o.each_repeat())
    return sum(others, first).astype(float) / (1 + len(others)) if others else first


def _class_table(o: Outcomes, classes: np.ndarray) -> pd.DataFrame:
    table = _by_class(o, o.once())
    support = table["tp"] + table["fn"]
    sums = {name: table[name].sum(1) for name in ("tp", "fn", "tn", "fp")}
    micro = sums | _rates(**sums)
    if o.scores is not None:
        each = o[np.arange(len(o.true)).repeat(o.n_classes)]
        members = np.eye(o.n_classes, dtype=bool)[o.true].ravel()
        micro["auc"] = _auc(each, o.once(), o.scores.ravel(), members)
    macro, weighted = (
        {k: _mean(v, w) for k, v in table.items() if k not in sums} for w in (support > 0, support)
    )
    means = pd.DataFrame(
        [{k: v[0] for k, v in row.items()} for row in (macro, micro, weighted)],
        ["macro", "micro", "weighted"],
    )
    frame = pd.concat([pd.DataFrame({k: v[0] for k, v in table.items()}, classes), means])
    return frame.astype(dict.fromkeys(sums, "Int64"))
