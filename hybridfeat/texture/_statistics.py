"""Statistics of sub-bands.

All four come from means of functions of a coefficient's power. So they can be taken over a whole
band, or under any weight map, from the same means per cell of a grid.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

STATISTICS = ("magnitude", "rms", "entropy", "kurtosis")

# Added to each power: far below one grey level's, far above rounding. A blank band stays finite.
_FLOOR = 1e-8
_UNITS = torch.tensor([_FLOOR**0.5, _FLOOR, _FLOOR, _FLOOR**2]).view(4, 1, 1)


def moments(bands: Tensor, grid: int, compiled: bool) -> Tensor:
    """Give the means of sqrt(p), p, p log(p / floor) and p^2 in each cell of bands (n, b, h, w).

    The result is (n, b, 4, grid, grid). The work is done on q = p / floor.
    """
    if compiled and grid == 1:
        from ._kernels import power_means

        rows = bands.contiguous().flatten(2).flatten(0, 1).numpy()
        means = torch.from_numpy(power_means(rows, np.float32(1 / _FLOOR)))
        return means.view(len(bands), -1, 4, 1, 1) * _UNITS
    parts = (bands.real, bands.imag) if bands.is_complex() else (bands,)
    q = parts[0].new_ones(())
    for part in parts:
        q = torch.addcmul(q, part, part, value=1 / _FLOOR)
    terms = q.sqrt(), q, q.log().mul_(q), q.square()
    means = torch.stack([F.adaptive_avg_pool2d(term, grid) for term in terms], 2)
    return means * _UNITS.to(means)


def statistics(cells: Tensor, weights: Tensor | None = None) -> Tensor:
    """Turn moments (n, bands, 4, g, g) into statistics (n, bands, 4), under weights (n, g, g)."""
    if weights is None:
        means = cells.mean((3, 4))
    else:
        means = torch.einsum("nbmij,nij->nbm", cells, weights / weights.sum((1, 2), keepdim=True))
    magnitude, power, information, square = means.unbind(-1)
    entropy = (power / _FLOOR).log() - information / power
    return torch.stack([magnitude.log(), power.log() / 2, entropy, (square / power**2).log()], -1)
