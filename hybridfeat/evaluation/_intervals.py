"""95% intervals by resampling patients."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from ._metrics import Outcomes, headline

RESAMPLES = 2000
_TAIL = 0.025
_FEWEST_PATIENTS = 5  # Resampling fewer shows too little of how patients differ.

Statistic = Callable[[np.ndarray], dict[str, np.ndarray]]


def _bootstrap(statistic: Statistic, o: Outcomes, seed: int) -> pd.DataFrame:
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
    table = _bootstrap(lambda weights: headline(o, weights), o, seed)
    # With few patients, or with no error to resample, the bootstrap claims too much. The exact
    # binomial interval, with each patient as one observation, stands in.
    for name in table.index.difference(["brier", "calibration_error"]):
        value, low, high = table.loc[name]
        count = _patients_behind(name, o)
        if count < _FEWEST_PATIENTS or (value in (0, 1) and low == high):
            exact = _binomial_interval(value, count)
            table.loc[name, ["low", "high"]] = np.fmin(low, exact[0]), np.fmax(high, exact[1])
    return table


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

    return _bootstrap(difference, first, seed)
