"""The evidence for a lesion at each voxel of a scan, as logits.

The network knows what lesions look like, but its maps are coarse and see one slice. The voxels
are sharp, but how bright a lesion is differs from scan to scan. So each scan is asked about
itself: how likely does the network find a lesion in the voxels that are as bright as this one?
Where the network finds none, that is low everywhere, so no lesion is forced.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ._voxels import Stack, blur, gaussian_weights

NOTHING = -10.0  # This is the logit outside the head.

_DARKEST, _BRIGHTEST = -4.0, 6.0  # These are in the units of ``_stretched``.
_CELL, _REACH = 6.0, 12.0  # These millimetres say what counts as nearby.
_PEAK_BLUR = 6.0  # This is in millimetres.
_AT_THE_END = 5.0  # A peak would lose this many logits if the scan showed nothing around it.


def deep_logits(stack: Stack, scores: Tensor, squares: np.ndarray | None) -> Tensor:
    """Spread the heads' scores (deep slices, g, g) over the whole stack.

    ``squares`` says where each grid lies in its slice, if the slices were cropped.
    """
    boxes = np.tile([0, 0, 1, 1], (len(scores), 1)) if squares is None else squares
    top, left, height, width = torch.tensor(boxes).to(scores).unbind(1)
    zero = torch.zeros_like(top)
    rows = [
        1 / width,
        zero,
        (1 - 2 * left) / width - 1,
        zero,
        1 / height,
        (1 - 2 * top) / height - 1,
    ]
    grid = F.affine_grid(
        torch.stack(rows, 1).view(-1, 2, 3), [len(scores), 1, *stack.shape[1:]], False
    )
    planes = F.grid_sample(scores[:, None] - NOTHING, grid, align_corners=False)[:, 0] + NOTHING
    everywhere, known = np.arange(stack.shape[0]), stack.deep_positions
    weights = np.array([np.interp(everywhere, known, one) for one in np.eye(len(known))])
    spread = torch.einsum("kn,kij->nij", torch.tensor(weights).to(scores), planes)
    return spread.clamp(NOTHING, -NOTHING)


def evidence(stack: Stack, deep: Tensor, voxels: Tensor) -> Tensor:
    """Give (voxels of the head, 5 + 2 x sequences) logits. The first five are the network's own.

    The very first is its peak in the whole scan, and so the same for all voxels.
    """
    head, chance = voxels[0].flatten().nonzero()[:, 0], deep.sigmoid()
    _, inner, *intensities = voxels.flatten(1).index_select(1, head)
    close, wide = (blur(chance, stack.spacing, mm).take(head) for mm in (4, _REACH))
    columns = [_peak(deep, stack.spacing).expand(len(head)), deep.take(head)]
    columns += [blur(deep, stack.spacing, 2).take(head), close.logit(1e-3), wide.logit(1e-3)]
    per_cell = np.rint(_CELL / stack.spacing).clip(1).astype(int)
    cells = -(-np.array(stack.shape) // per_cell)
    z, y, x = (torch.arange(n).to(head) // k for n, k in zip(stack.shape, per_cell, strict=True))
    cell = ((z[:, None, None] * cells[1] + y[:, None]) * cells[2] + x).take(head)
    chance = chance.take(head)
    for intensity in (_stretched(relative, wide) for relative in intensities):
        # The scalp is as bright as a lesion, so the outer and the inner head are asked apart.
        table, read = _tally(intensity, chance, inner.long(), 2, 21)
        columns.append(read(table))
        table, read = _tally(intensity, chance, cell, int(cells.prod()), 13)
        nearby = blur(table.unflatten(-1, cells.tolist()), per_cell * stack.spacing, _REACH)
        columns.append(read(nearby.flatten(2)))
    return torch.stack(columns, 1)


def _peak(deep: Tensor, spacing: np.ndarray) -> Tensor:
    """Give the network's highest smoothed logit.

    One in the first or the last slices counts for less, because only one side bears it out.
    """
    support = gaussian_weights(len(deep), spacing[0], _PEAK_BLUR, deep.device).sum(1)
    peaks = blur(deep, spacing, _PEAK_BLUR).amax((1, 2))
    return (peaks - _AT_THE_END * (1 - support / support.max())).max()


def _stretched(intensity: Tensor, weights: Tensor) -> Tensor:
    """Scale intensities by their spread around the suspected lesion, so that a faint one shows."""
    weights = weights / weights.sum()
    offsets = intensity - weights @ intensity
    return offsets / (weights @ offsets.abs()).clamp_min(0.05)


def _tally(
    intensity: Tensor, chance: Tensor, region: Tensor, n_regions: int, n_levels: int
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Add up the chance of lesion, and the voxels, at each level of intensity in each region.

    Gives the table (2, levels, regions), and a function that reads each voxel's logit from one.
    A voxel is shared between its two nearest levels.
    """
    level = (intensity - _DARKEST) / (_BRIGHTEST - _DARKEST) * (n_levels - 1)
    below = level.clamp(0, n_levels - 2).long()
    upper = (level - below).clamp(0, 1)
    shares = [(below * n_regions + region, 1 - upper), ((below + 1) * n_regions + region, upper)]
    table = chance.new_zeros(2, n_levels * n_regions)
    for entry, share in shares:
        table.index_add_(1, entry, torch.stack([share * chance, share]))

    def read(sums: Tensor) -> Tensor:
        lower, higher = (sums.flatten(1).index_select(1, entry) * share for entry, share in shares)
        lesion, count = lower + higher
        return (lesion / (count + 1e-3)).logit(1e-3)

    return table.view(2, n_levels, n_regions), read
