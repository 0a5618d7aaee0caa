"""Whether having something, such as a mask or a sequence, would give the label away."""

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

# A gap between two classes' shares counts from this size on, if it is unlikely to be chance. With
# a gap of 0.2, having alone has an AUC of 0.6. To lose a sequence costs more than to lose masks.
_MASK_GAP, _SEQUENCE_GAP = 0.2, 1 / 3
_UNLIKELY, _VERY_UNLIKELY = 0.05, 0.001  # These are p-values. With the second, any gap counts.
_PLAIN_GAP = 0.75  # This one counts in a cohort too small for any test.


class LeftOutWarning(UserWarning):
    """Masks or a sequence are no inputs of a model, because they would give the label away."""


def goes_with_label(has: np.ndarray, labels: np.ndarray, least_gap: float) -> bool:
    """Tell whether the share of scans that have something differs between the classes."""
    if has.all() or not has.any():
        return False
    counts = pd.crosstab(labels, has).to_numpy()
    gap = np.ptp(counts[:, 1] / counts.sum(1))
    p_value = chi2_contingency(counts, correction=False).pvalue
    return bool(gap >= _PLAIN_GAP or p_value < (_UNLIKELY if gap > least_gap else _VERY_UNLIKELY))


def shares_by_class(has: np.ndarray, labels: np.ndarray) -> str:
    """Give text such as '0 of 12 in "control", 9 of 9 in "patient"'."""
    counts = pd.Series(has).groupby(labels).agg(["sum", "size"])
    return ", ".join(f'{some} of {all_} in "{label}"' for label, some, all_ in counts.itertuples())


def fair_sequences(has: pd.DataFrame, labels: np.ndarray) -> tuple[tuple[str, ...], list[str]]:
    """Give the sequences that do not give the label away, and a sentence on each other one.

    ``has`` holds booleans, with a row for each scan and a column for each sequence.
    """
    causes = {
        name: f"Having {name} goes with the label ({shares_by_class(own.to_numpy(), labels)})"
        for name, own in has.items()
        if goes_with_label(own.to_numpy(), labels, _SEQUENCE_GAP)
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
    if drawn.all() or (labels is not None and not goes_with_label(drawn, labels, _MASK_GAP)):
        return "given", []
    cause = (
        "Only some scans have a mask and no labels were given"
        if labels is None
        else f"Having a mask goes with the label ({shares_by_class(drawn, labels)})"
    )
    return "found", [f"{cause}, so masks only teach the model to find the lesion."]
