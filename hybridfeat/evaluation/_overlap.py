"""Lay one thumbnail over another, and tell whether they show the same where they overlap.

Images are (n, SIDE, SIDE), in [0, 1]. A map, (n, 2, 3), takes a position (x, y, 1) in the first
image to the position in the second; both run from -1 to 1.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ._detail import SIDE, blur, detail

# Each step of the alignment has a scale of detail, and the mismatch at which a pair is given up.
_STEPS = (2.0, 0.5), (1.5, 0.2), (1.0, 0.2), (1.0, 0.15)
_SOFTENING = 0.6  # in pixels, about the blur that resampling adds to a copy
_MOST_MISMATCH = 0.08  # for images with _RICH_TEXTURE or more; plainer ones must match better
_RICH_TEXTURE = 1150.0
_SPOT = 0.5  # the mean squared difference of detail, in any one spot, from which images differ
_LEAST_DETAIL = 100.0  # about the number of pixels that must show something
_LEAST_OVERLAP = 0.25
_BLACK = 0.01
_BRIGHTER = 0.012  # Even a dim background shows an edge where it meets padding.

_Y, _X = torch.meshgrid(*[(2 * torch.arange(SIDE) + 1) / SIDE - 1] * 2, indexing="ij")
_POSITIONS = torch.stack([_X, _Y, torch.ones_like(_X)]).flatten(1)
_RIM = _X.hypot(_Y) > 0.6  # Turning and shifting leave no padding nearer to the middle.


def are_copies(first: Tensor, second: Tensor, maps: Tensor) -> Tensor:
    """Refine rough maps from coarse to fine, then compare. Gives (n,) booleans."""
    copies = torch.zeros(len(maps), dtype=torch.bool)
    rows = torch.arange(len(maps))
    for scale, most_mismatch in _STEPS:
        moved, overlap = _lay_over(first[rows], second[rows], maps, "bilinear")
        a, b = detail(torch.stack([first[rows], moved]), scale, overlap)
        hopeful = _mismatch(a, b) < most_mismatch
        if not hopeful.any():
            return copies
        rows, maps = rows[hopeful], _refine(maps[hopeful], a[hopeful], b[hopeful])
    copies[rows] = _show_the_same(
        first[rows], *_lay_over(first[rows], second[rows], maps, "bicubic")
    )
    return copies


def _lay_over(first: Tensor, second: Tensor, maps: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    """Give the second images as they lie over the first, and the mask of what both show."""
    grid = (maps @ _POSITIONS).unflatten(2, (SIDE, SIDE))
    moved = F.grid_sample(second[:, None], grid.movedim(1, 3), mode, "border", False)[:, 0]
    # The outermost pixels are left out, since resampling mixes them with padding.
    inside = grid.abs().amax(1).maximum(_X.abs().maximum(_Y.abs())) < 1 - 2 / SIDE
    # A copy that was cropped and then turned has black corners where its original has tissue.
    lost = _outside(first) & (moved > first + _BRIGHTER) | _outside(moved) & (
        first > moved + _BRIGHTER
    )
    return moved, (inside & ~_near(lost)).float()


def _outside(images: Tensor) -> Tensor:
    """Mark the black pixels of the rim from which a straight black line leads to an edge."""
    lit, before = (images > _BLACK).float(), torch.ones(SIDE, SIDE).tril()
    return _RIM & ((before @ lit) * (before.T @ lit) * (lit @ before) * (lit @ before.T) == 0)


def _near(mask: Tensor) -> Tensor:
    """Widen a mask by about two pixels."""
    return blur(mask.float(), 1.2) > 0.02


def _mismatch(a: Tensor, b: Tensor) -> Tensor:
    """Give about one minus the correlation of two images' detail, (n,)."""
    return (a - b).square().sum((1, 2)) / (a.square() + b.square()).sum((1, 2))


def _refine(maps: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Take one least-squares step (Lucas and Kanade's) that moves the detail b towards a."""
    dy, dx = torch.gradient((a + b) / 2, spacing=2 / SIDE, dim=(1, 2))
    slopes = (torch.stack([dx, dy], 1) * (a != 0)[:, None]).flatten(2)
    effects = (slopes[:, :, None] * _POSITIONS).flatten(1, 2)
    # The identity keeps the equations solvable for images that show next to nothing.
    step = torch.linalg.solve(
        effects @ effects.mT + torch.eye(6), ((a - b).flatten(1)[:, None] @ effects.mT).mT
    )
    return maps + maps[:, :, :2] @ step.view(-1, 2, 3)


def _show_the_same(first: Tensor, moved: Tensor, overlap: Tensor) -> Tensor:
    """Compare aligned images as they are, and with either softened, as the other may have been."""
    images = torch.stack([first, moved])
    (a, b), (soft_a, soft_b) = (detail(images, 1.0, overlap, s) for s in (0.0, _SOFTENING))
    # Outlines of different heads can be made to fit, so only texture earns a pair any tolerance.
    tolerance = _MOST_MISMATCH * (_texture((a + b) / 2) / _RICH_TEXTURE).clamp(max=1)
    # What is left of the padding's edge must not pass for a spot.
    interior = ~_near(_outside(images).any(0) | (overlap == 0))
    alike = [
        (_mismatch(x, y) < tolerance) & (blur((x - y).square() * interior, 2).amax((1, 2)) < _SPOT)
        for x, y in [(a, b), (soft_a, b), (a, soft_b)]
    ]
    enough = (a.square().sum((1, 2)) >= _LEAST_DETAIL) & (overlap.mean((1, 2)) >= _LEAST_OVERLAP)
    return enough & torch.stack(alike).any(0)


def _texture(fine: Tensor) -> Tensor:
    """Give about the number of pixels whose detail varies in every direction, unlike a line's."""
    dy, dx = torch.gradient(fine, dim=(1, 2))
    xx, yy, xy = blur(torch.stack([dx * dx, dy * dy, dx * dy]), 2)
    roundness = 4 * (xx * yy - xy * xy) / ((xx + yy).square() + 1e-6)
    return (roundness * fine.square()).sum((1, 2))
