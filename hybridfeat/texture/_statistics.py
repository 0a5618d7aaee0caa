"""Statistics of sub-bands.

All four come from means of functions of a coefficient's power. So they can be taken over a whole
band, or under any weight map, from the same means per cell of a grid.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

STATISTICS = ("magnitude", "rms", "entropy", "kurtosis")

# Added to each power: far below one grey level's, far above rounding. A blank band stays finite.
_FLOOR = 1e-8


def moments(band: Tensor, grid: int = 1) -> Tensor:
    """Give the means of sqrt(p), p, p log(p / floor) and p^2 in each cell: (n, 4, grid, grid)."""
    power = (
        torch.addcmul(band.real.square(), band.imag, band.imag)
        if band.is_complex()
        else band.square()
    )
    power += _FLOOR
    terms = power.sqrt(), power, (power / _FLOOR).log_().mul_(power), power.square()
    if grid == 1:
        return torch.stack([term.mean((1, 2)) for term in terms], 1)[..., None, None]
    return F.adaptive_avg_pool2d(torch.stack(terms, 1), grid)


def statistics(cells: Tensor, weights: Tensor | None = None) -> Tensor:
    """Turn moments (n, bands, 4, g, g) into statistics (n, bands, 4), under weights (n, g, g)."""
    if weights is None:
        means = cells.mean((3, 4))
    else:
        means = torch.einsum("nbmij,nij->nbm", cells, weights / weights.sum((1, 2), keepdim=True))
    magnitude, power, information, square = means.unbind(-1)
    entropy = (power / _FLOOR).log() - information / power
    return torch.stack([magnitude.log(), power.log() / 2, entropy, (square / power**2).log()], -1)
