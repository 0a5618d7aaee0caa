"""The names of a scan's columns, and the scaling that fuses their blocks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..engine import NOISE
from ._clinical import Categories, clinical_names
from ._intensity import INTENSITY
from ._pooled import TEXTURE
from ._shape import SHAPE

_FARTHEST = 4.0  # An image's value is clipped this many standard deviations from the mean.


def describe_columns(
    blocks: Sequence[str], sequences: Sequence[str], n_channels: int, categories: Categories
) -> pd.DataFrame:
    """Give a row for each column, with its name, block, sequence and family."""
    deep = {f"deep_{channel}": "deep" for channel in range(n_channels)}
    by_block = {"deep": deep, "texture": TEXTURE, "intensity": INTENSITY, "shape": SHAPE}
    rows = [
        (name if sequence is None else f"{sequence}_{name}", block, sequence, family)
        for block in blocks
        for sequence in ([None] if block == "shape" else sequences)
        for name, family in by_block[block].items()
    ]
    rows += [(name, "clinical", None, own) for name, own in clinical_names(categories).items()]
    return pd.DataFrame(rows, columns=["name", "block", "sequence", "family"], dtype=object)


def learn_scale(table: np.ndarray, columns: pd.DataFrame) -> tuple[np.ndarray, ...]:
    """Give each column's mean, its greatest distance from that, and its gain. NaN is a gap.

    With these, each block has the same share of a total variance of 1. A block's columns share
    alike, except that the categories of one clinical column count as one.
    """
    known = np.ma.masked_invalid(table.astype(float))
    mean, spread = known.mean(0).filled(0), known.std(0).filled(0)
    is_clinical = (columns["block"] == "clinical").to_numpy()
    reach = np.where(is_clinical, np.inf, _FARTHEST * spread)
    variance = fuse(table, mean, reach, np.ones(len(mean))).var(0, dtype=float)
    varying = columns.assign(
        variance=variance, variable=columns["name"].mask(is_clinical, columns["family"])
    )[spread > NOISE * np.abs(mean)]
    own = varying.groupby(["block", "variable"])["variance"].transform("sum")
    sharers = varying.groupby("block")["variable"].transform("nunique") * varying["block"].nunique()
    gain = np.zeros(len(mean))
    gain[varying.index] = (own * sharers) ** -0.5
    return mean, reach, gain


def fuse(table: np.ndarray, mean: np.ndarray, reach: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Centre, clip and scale the columns. A gap becomes 0, which is the training mean."""
    return np.nan_to_num((table - mean).clip(-reach, reach)) * gain
