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

    The gains standardise the columns, and the categories of one clinical column together. Then,
    as in multiple factor analysis, they give the first principal axis of each block the same
    variance. So a block whose columns all repeat one thing, such as noise, does not drown the rest.
    """
    known = np.ma.masked_invalid(table.astype(float))
    mean, spread = known.mean(0).filled(0), known.std(0).filled(0)
    is_clinical = (columns["block"] == "clinical").to_numpy()
    reach = np.where(is_clinical, np.inf, _FARTHEST * spread)
    variables = columns["name"].mask(is_clinical, columns["family"]).to_numpy()
    joint = pd.Series(spread**2).groupby(variables).transform("sum").to_numpy() ** 0.5
    gain = np.divide(1, joint, out=np.zeros(len(mean)), where=spread > NOISE * np.abs(mean))
    standard = fuse(table, mean, reach, gain)
    for block in columns.groupby("block").indices.values():
        gain[block] /= np.linalg.norm(standard[:, block], 2) or 1
    return mean, reach, gain / (np.sqrt(fuse(table, mean, reach, gain).var(0).sum()) or 1)


def fuse(table: np.ndarray, mean: np.ndarray, reach: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Centre, clip and scale the columns. A gap becomes 0, which is the training mean."""
    return np.nan_to_num((table - mean).clip(-reach, reach)) * gain
