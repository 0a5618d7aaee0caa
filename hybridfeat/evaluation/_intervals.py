"""95% intervals by resampling patients."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from ._metrics import Outcomes, headline

RESAMPLES = 2000
_TAIL = 0.025

Statistic = Callable[[np.ndarray], dict[str, np.ndarray]]


def _bootstrap(statistic: Statistic, o: Outcomes, seed: int) -> pd.DataFrame:
    """Give the columns value, low and high, by the expanded percentile method (Hesterberg, 2015).

    Plain percentiles are too narrow for few patients; these are widened as Student's t is.
    """
    n = o.n_units
    table = pd.DataFrame({name: v[0] for name, v in statistic(o.once()).items()}, ["value"]).T
    if n < 2:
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
    # With no error to resample, the bootstrap claims certainty. The exact binomial bound for that
    # many patients stands in.
    for name in table.index.difference(["brier", "calibration_error"]):
        value = table.loc[name, "value"]
        if value in (0, 1) and table.loc[name, "low"] == table.loc[name, "high"]:
            bound = _TAIL ** (1 / _patients_behind(name, o))
            table.loc[name, ["low", "high"]] = (bound, 1) if value else (0, 1 - bound)
    return table


def _patients_behind(name: str, o: Outcomes) -> int:
    if o.positive is None or name not in ("sensitivity", "specificity", "precision", "npv"):
        return o.n_units
    positive = (o.true if name.startswith("s") else o.predicted) == o.positive
    return max(
        1, len(set(o.units[positive if name in ("sensitivity", "precision") else ~positive]))
    )


def difference_table(first: Outcomes, second: Outcomes, seed: int) -> pd.DataFrame:
    """Give first minus second, with both scored on the same resampled patients."""

    def difference(weights: np.ndarray) -> dict[str, np.ndarray]:
        a, b = headline(first, weights), headline(second, weights)
        return {name: a[name] - b[name] for name in a if name in b}

    return _bootstrap(difference, first, seed)
