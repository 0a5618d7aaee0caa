"""Whether having something, such as a mask or a sequence, would give the label away."""

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

_WIDEST_GAP = 0.2  # With this gap between two classes' shares, having alone has an AUC of 0.6.
_SIGNIFICANT = 0.01  # A smaller gap counts where so many scans show it that it is no chance.


def goes_with_label(has: np.ndarray, labels: np.ndarray) -> bool:
    """Tell whether the share of scans that have something differs between the classes."""
    if has.all() or not has.any():
        return False
    counts = pd.crosstab(labels, has).to_numpy()
    gap = np.ptp(counts[:, 1] / counts.sum(1))
    return bool(gap > _WIDEST_GAP or chi2_contingency(counts).pvalue < _SIGNIFICANT)


def shares_by_class(has: np.ndarray, labels: np.ndarray) -> str:
    """Give text such as "0 of 12 control, 9 of 9 patient"."""
    counts = pd.Series(has).groupby(labels).agg(["sum", "size"])
    return ", ".join(f"{some} of {all_} {label}" for label, some, all_ in counts.itertuples())


def fair_sequences(has: pd.DataFrame, labels: np.ndarray) -> tuple[tuple[str, ...], list[str]]:
    """Give the sequences that do not give the label away, and a sentence on each other one.

    ``has`` holds booleans, with a row for each scan and a column for each sequence.
    """
    causes = {
        name: f"Having {name} goes with the label ({shares_by_class(own.to_numpy(), labels)})"
        for name, own in has.items()
        if goes_with_label(own.to_numpy(), labels)
    }
    kept = has.drop(columns=list(causes))
    if not kept.any(axis=1).all():
        raise ValueError(
            f"{next(iter(causes.values()))}, and some scans have no other sequence. A model would "
            "learn which sequence was taken. Keep only the scans that share a sequence."
        )
    return tuple(kept), [f"{cause}, so that sequence is left out." for cause in causes.values()]


def fair_region(drawn: np.ndarray, labels: np.ndarray | None) -> tuple[str, list[str]]:
    """Choose the region from which scans have a mask. Give a sentence if masks are no inputs."""
    if not drawn.any():
        return "head", []
    if drawn.all() or (labels is not None and not goes_with_label(drawn, labels)):
        return "given", []
    cause = (
        "Only some scans have a mask and no labels were given"
        if labels is None
        else f"Having a mask goes with the label ({shares_by_class(drawn, labels)})"
    )
    return "found", [f"{cause}, so masks only teach the model to find the lesion."]
