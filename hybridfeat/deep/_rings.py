"""Statistics of a map in rings around its centre."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# In the square around a head, these rings hold about the deep brain, the white matter, the cortex
# and the skull. A radius of 1 reaches the square's sides.
_RADII = (0, 0.3, 0.55, 0.75, np.inf)
_WINDOW = 4  # The extremes are those of means over squares of this many cells a side.

RINGS = range(len(_RADII) - 1)
STATISTICS = ("mean", "std", "max", "min")


def _by_ring(maps: Tensor) -> list[Tensor]:
    """Sort the cells of square maps (n, C, side, side) into rings, each (n, cells, C)."""
    side = maps.shape[-1]
    places = (2 * np.arange(side) + 1 - side) / side
    radii = np.hypot(places[:, None], places).ravel()
    cells = maps.permute(0, 2, 3, 1).flatten(1, 2)
    rings = [np.flatnonzero((a <= radii) & (radii < b)) for a, b in itertools.pairwise(_RADII)]
    return [cells.index_select(1, torch.from_numpy(ring).to(maps.device)) for ring in rings]


def ring_statistics(maps: Tensor) -> Tensor:
    """Describe maps (n, C, side, side) of values of 0 or more, as (n, C, rings, statistics).

    A tumour is a small part of a ring, so it moves the extremes far more than the mean, wherever
    in the ring it lies. The rings keep the bright scalp from hiding it. Each statistic is given as
    its square root, which shortens its tail.

    Examples
    --------
    >>> ring_statistics(torch.full((1, 64, 56, 56), 4.0))[0, 0, 0].tolist()
    [2.0, 0.0, 2.0, 2.0]
    """
    found = []
    for cells, smooth in zip(_by_ring(maps), _by_ring(F.avg_pool2d(maps, _WINDOW, 1)), strict=True):
        mean = cells.mean(1)
        spread = (cells - mean[:, None]).square().mean(1).sqrt()
        found.append(torch.stack([mean, spread, smooth.amax(1), smooth.amin(1)], 2))
    return torch.stack(found, 2).sqrt()
