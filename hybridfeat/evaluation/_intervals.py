"""95% intervals by resampling patients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from ._metrics import Outcomes, class_aucs, headline

RESAMPLES = 2000
_TAIL = 0.025
_FEWEST_PATIENTS = 5  # Resampling fewer shows too little of how patients differ.

Statistic = Callable[[np.ndarray], dict[str, np.ndarray]]


def bootstrap(statistic: Statistic, o: Outcomes, seed: int) -> pd.DataFrame:
    """Give the columns value, low and high, by the expanded percentile method (Hesterberg, 2015).

    Plain percentiles are too narrow for few patients; these are widened as Student's t is.
    """
    n = o.n_units
    table = pd.DataFrame({name: v[0] for name, v in statistic(o.once()).items()}, ["value"]).T
    if n < _FEWEST_PATIENTS:
        return table.assign(low=np.nan, high=np.nan)
    rng = np.random.default_rng(seed)
    blocks = np.array_split(
        np.arange(RESAMPLES), min(RESAMPLES, 1 + RESAMPLES * len(o.true) // 2**22)
    )
    draws = pd.concat(
        pd.DataFrame(statistic(rng.multinomial(n, np.full(n, 1 / n), len(b)).astype(float)))
        for b in blocks
    )
    tail = stats.norm.cdf(np.sqrt(n / (n - 1)) * stats.t.ppf(_TAIL, n - 1))
    return table.assign(
        low=np.fmin(draws.quantile(tail), table["value"]),
        high=np.fmax(draws.quantile(1 - tail), table["value"]),
    )


def metric_table(o: Outcomes, seed: int) -> pd.DataFrame:
    """Give the headline metrics with their intervals."""
    table = bootstrap(lambda weights: headline(o, weights), o, seed)
    for name in table.index.difference(["brier", "calibration_error"]):
        _widen(table, name, _patients_behind(name, o))
    return table


def class_auc_table(o: Outcomes, seed: int) -> pd.DataFrame:
    """Give each class's AUC against the rest with its interval, under the class's number."""
    table = bootstrap(lambda weights: class_aucs(o, weights), o, seed)
    for number in table.index:
        _widen(table, number, _patients_behind("auc", replace(o, positive=number)))
    return table


def _widen(table: pd.DataFrame, row: str | int, count: int) -> None:
    """With few patients, or with no error to resample, the bootstrap claims too much.

    The exact binomial interval, with each of ``count`` patients as one observation, stands in.
    """
    value, low, high = table.loc[row]
    if count < _FEWEST_PATIENTS or (value in (0, 1) and low == high):
        exact = _binomial_interval(value, count)
        table.loc[row, ["low", "high"]] = np.fmin(low, exact[0]), np.fmax(high, exact[1])


def _binomial_interval(share: float, count: int) -> tuple[float, float]:
    """Give Clopper and Pearson's interval."""
    right, wrong = share * count, (1 - share) * count
    low = stats.beta.ppf(_TAIL, right, wrong + 1) if right else 0.0
    return low, stats.beta.ppf(1 - _TAIL, right + 1, wrong) if wrong else 1.0


def _patients_behind(name: str, o: Outcomes) -> int:
    """Count the patients on whom a metric rests. One of both classes rests on the rarer."""
    if o.positive is None or name == "accuracy":
        return o.n_units
    positive = (o.predicted if name in ("precision", "npv") else o.true) == o.positive
    positives, negatives = (max(1, len(set(o.units[rows]))) for rows in (positive, ~positive))
    if name in ("balanced_accuracy", "auc"):
        return min(positives, negatives)
    return negatives if name in ("specificity", "npv") else positives


def difference_table(first: Outcomes, second: Outcomes, seed: int) -> pd.DataFrame:
    """Give first minus second, with both scored on the same resampled patients."""

    def difference(weights: np.ndarray) -> dict[str, np.ndarray]:
        a, b = headline(first, weights), headline(second, weights)
        return {name: a[name] - b[name] for name in a if name in b}

    return bootstrap(difference, first, seed)
