"""What is computed once per image, whatever the fold: patch maps, texture cells and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..deep import NetworkExtractor, layer_maps, to_half
from ..engine import ALGORITHMS, BatchFunction, Cache, Extractor, Job, Runtime, in_threads
from ..io import Slice, content_keys
from ..texture import ALL_FAMILIES, Texture

TEXTURE = Texture(ALL_FAMILIES, 224)
TEXTURE_GRID = 14  # divides the side of every band
_PATCH = 14  # the fewest pixels along one cell of a map


@dataclass(frozen=True)
class PatchMaps(NetworkExtractor):
    """The layers' maps on one grid, as float16 (n, views, g, g, C). View 1 is mirrored."""

    mirror: bool

    def identity(self) -> str:
        version = ALGORITHMS["patch maps"]
        return f"patches {version} {self.backbone.identity()} {self.layers} {self.mirror}"

    def batch_size(self, device: torch.device) -> int:
        return max(1, super().batch_size(device) // (1 + self.mirror))

    def build(self, runtime: Runtime) -> BatchFunction:
        network = layer_maps(self.backbone, self.layers, runtime)

        def maps(images: Tensor) -> Tensor:
            views = torch.stack([images, images.flip(3)][: 1 + self.mirror], 1)
            layers = [layer for layer, _ in network(views.flatten(0, 1))]
            if any(layer.ndim != 4 for layer in layers):
                raise ValueError("Attention needs maps, but a layer gives a vector. Name others.")
            side = min(max(layer.shape[2] for layer in layers), self.size // _PATCH)
            joined = torch.cat([F.adaptive_avg_pool2d(layer, side) for layer in layers], 1)
            return to_half(joined.permute(0, 2, 3, 1).unflatten(0, views.shape[:2]))

        return runtime.in_arithmetic(maps, self.probe)


class TextureCells(Extractor):
    """The moments of each texture band in each cell, from which any weighting can be had."""

    size = TEXTURE.size

    def identity(self) -> str:
        return f"cells {TEXTURE_GRID} {TEXTURE.identity()}"

    def build(self, runtime: Runtime) -> BatchFunction:
        return lambda images: TEXTURE.cells(images, TEXTURE_GRID, runtime.tuned)


def mask_grids(slices: Sequence[Slice], side: int, job: Job, workers: int) -> Tensor:
    """Give the share of each cell that the mask covers: (n, side, side), NaN without a mask."""
    cache = Cache(job.cache, f"{job.key}-masks-{side}")
    rows = [row for row, image in enumerate(slices) if image.mask_source]
    rows.sort(key=lambda row: slices[row].files[:1])
    images = content_keys(slices[row] for row in rows)
    masks = content_keys(mask for row in rows if (mask := slices[row].mask_source))
    grids = np.full((len(slices), side, side), np.nan, np.float32)

    def read(number: int) -> None:
        key = images[number] + masks[number]
        if (grid := cache.get(key)) is None:
            mask = torch.from_numpy(np.array(slices[rows[number]].mask, np.float32))
            cache.put(key, grid := F.adaptive_avg_pool2d(mask[None], side)[0].numpy())
        grids[rows[number]] = grid

    in_threads(read, range(len(rows)), workers)
    return torch.from_numpy(grids)
