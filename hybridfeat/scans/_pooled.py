"""Texture statistics and deep maps, pooled in a region over a few of its slices."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np
import torch
from torch.nn import functional as F

from ..engine import resize
from ..io import PLANES, Scan, Slice, cut, sections
from ..texture import ALL_FAMILIES, Texture
from ._anatomy import Anatomy

_WINDOW = 192  # Texture is taken in a square of this many pixels, each of 1 mm.
_CELLS = 24  # The region weighs that square in this many cells a side.
_MIRRORED = 4  # This is the view of a slice that is flipped from left to right.
_TEXTURE = Texture(ALL_FAMILIES, _WINDOW)
_DARKEST, _BRIGHTEST = -1, 4  # Here the brain's median is 0, and black is -1.

# These are each column's name and its family.
TEXTURE = {name: name.partition("_")[0] for name in _TEXTURE.columns}


def choose_slices(region: np.ndarray, plane: str, count: int) -> list[int]:
    """Cut a region into ``count`` slabs of equal volume, and give the slice amid each."""
    filled = np.cumsum(sections(region, plane).sum((1, 2)))
    return np.searchsorted(filled, (np.arange(count) + 0.5) / count * filled[-1]).tolist()


def texture(voxels: np.ndarray, anatomy: Anatomy, plane: str, chosen: Sequence[int]) -> np.ndarray:
    """Give the columns of ``TEXTURE``, from intensities that are relative to the brain."""
    median, unit = anatomy.brain_scale(voxels)
    spacing = np.delete(anatomy.grid.spacing, PLANES.index(plane))
    windows, weights = [], []
    for position, slabs in Counter(chosen).items():
        relative = (sections(voxels, plane)[position].astype(np.float32) - median) / unit
        drawn = sections(anatomy.region, plane)[position]
        window, covered = _windows(relative.clip(_DARKEST, _BRIGHTEST), drawn, spacing)
        windows.append(window)
        weights.append(slabs * _cell_weights(covered, _CELLS))
    cells = _TEXTURE.cells(torch.from_numpy(np.stack(windows))[:, None], _CELLS)
    # The slices' cells are laid end to end, so that each statistic is one of the whole region.
    return _TEXTURE.features(torch.cat(list(cells), 2)[None], torch.cat(weights)[None])[0].numpy()


def _windows(image: np.ndarray, drawn: np.ndarray, spacing: np.ndarray) -> list[np.ndarray]:
    """Resample an image and its region to 1 mm, and cut the square around the region."""
    shape = tuple(max(1, round(side)) for side in image.shape * spacing)
    centre = (np.argwhere(drawn).mean(0) + 0.5) * shape / image.shape
    top, left = np.rint(centre - _WINDOW / 2).astype(int)
    return [
        cut(resize(values, shape)[0, 0].numpy(), top, left, (_WINDOW, _WINDOW))
        for values in (np.ascontiguousarray(image), np.ascontiguousarray(drawn, np.float32))
    ]


def _cell_weights(covered: np.ndarray, side: int) -> torch.Tensor:
    """Give weights (side, side) that add up to 1. They are even if nothing is covered."""
    weights = F.adaptive_avg_pool2d(torch.from_numpy(covered)[None], side)[0] + 1e-9
    return weights / weights.sum()


def network_inputs(scan: Scan, sequence: str, plane: str, chosen: Sequence[int]) -> list[Slice]:
    """Give some slices of one sequence, each cut to the head.

    Every second one is mirrored, so that the mean of their maps hardly tells left from right.
    """
    slices = (scan.without_mask().slice_at(place, plane).select([sequence]) for place in chosen)
    views = cycle([0] if plane == "sagittal" else [0, _MIRRORED])
    return [replace(image, crop=True, view=next(views)) for image in slices]


def pool_maps(maps: np.ndarray, images: Sequence[Slice], drawn: np.ndarray) -> np.ndarray:
    """Give the mean of the images' maps (n, g, g, C) under the region's sections (n, H, W)."""
    weights = []
    for image, section in zip(images, drawn, strict=True):
        whole = image.whole()
        covered = resize(np.ascontiguousarray(section, np.float32), whole.shape)[0, 0].numpy()
        weights.append(_cell_weights(image.frame(covered, whole), maps.shape[1]))
    return np.tensordot(torch.stack(weights).numpy(), maps.astype(np.float32), 3) / len(images)
