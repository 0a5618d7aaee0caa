"""Texture statistics and deep maps, pooled in a region over a few of its slices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional as F

from ..deep import NetworkExtractor, layer_maps
from ..engine import BatchFunction, Runtime, resize
from ..io import PLANES, Scan, Slice, cut, sections
from ..texture import ALL_FAMILIES, Texture
from ._anatomy import Anatomy

_WINDOW = 192  # Texture is taken in a square of this many pixels, each of 1 mm.
_CELLS = 24  # The region weighs that square in this many cells a side.
_TEXTURE = Texture(ALL_FAMILIES, _WINDOW)
_DARKEST, _BRIGHTEST = -6, 12  # These are in interquartile ranges from the brain's median.

# These are each column's name and its family.
TEXTURE = {name: name.partition("_")[0] for name in _TEXTURE.columns}


def choose_slices(region: np.ndarray, plane: str, count: int) -> dict[int, float]:
    """Cut a region into ``count`` slabs of equal volume, and give the slice in the middle of each.

    Each slice comes with its share of the slabs.
    """
    filled = np.cumsum(sections(region, plane).sum((1, 2)))
    middles = np.searchsorted(filled, (np.arange(count) + 0.5) / count * filled[-1])
    positions, slabs = np.unique(middles, return_counts=True)
    return dict(zip(positions.tolist(), (slabs / count).tolist(), strict=True))


def texture(
    voxels: np.ndarray, anatomy: Anatomy, plane: str, chosen: dict[int, float]
) -> np.ndarray:
    """Give the columns of ``TEXTURE``, from intensities that are relative to the brain."""
    median, spread = anatomy.brain_scale(voxels)
    spacing = np.delete(anatomy.grid.spacing, PLANES.index(plane))
    windows, weights = [], []
    for position, share in chosen.items():
        relative = (sections(voxels, plane)[position].astype(np.float32) - median) / spread
        drawn = sections(anatomy.region, plane)[position]
        window, covered = _windows(relative.clip(_DARKEST, _BRIGHTEST), drawn, spacing)
        windows.append(window)
        weights.append(share * _cell_weights(covered, _CELLS))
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


@dataclass(frozen=True)
class Maps(NetworkExtractor):
    """The layers' maps on one grid, (n, g, g, C)."""

    def identity(self) -> str:
        return f"scan maps {self.backbone.identity()} {self.layers}"

    def build(self, runtime: Runtime) -> BatchFunction:
        network = layer_maps(self.backbone, self.layers, runtime)

        def maps(images: torch.Tensor) -> torch.Tensor:
            layers = [layer for layer, _ in network(images)]
            side = min(max(layer.shape[2] for layer in layers), self.size // 14)
            joined = torch.cat([F.adaptive_avg_pool2d(layer, side) for layer in layers], 1)
            return joined.permute(0, 2, 3, 1).half()

        return runtime.in_arithmetic(maps, self.probe)


def network_inputs(scan: Scan, sequence: str, plane: str, positions: Sequence[int]) -> list[Slice]:
    """Give some slices of one sequence, each cut to the head."""
    slices = (scan.without_mask().slice_at(position, plane) for position in positions)
    return [replace(image.select([sequence]), crop=True) for image in slices]


def pool_maps(
    maps: np.ndarray, images: Sequence[Slice], drawn: np.ndarray, chosen: dict[int, float]
) -> np.ndarray:
    """Give the mean of the images' maps (n, g, g, C) under the region's sections ``drawn``."""
    weights = []
    for image, (position, share) in zip(images, chosen.items(), strict=True):
        whole = image.whole()
        covered = resize(np.ascontiguousarray(drawn[position], np.float32), whole.shape)
        weights.append(
            share * _cell_weights(image.frame(covered[0, 0].numpy(), whole), len(maps[0]))
        )
    return np.tensordot(torch.stack(weights).numpy(), maps.astype(np.float32), 3)
