"""What is computed once per image, whatever the fold: patch maps, texture cells and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .._engine.cache import Cache
from .._engine.device import BatchFunction, compiles, in_threads
from .._engine.job import Extractor, Job
from ..deep._maps import NetworkExtractor, Taps, last_layers, to_half
from ..io import Slice
from ..io._slice import content_keys
from ..texture._families import ALL_FAMILIES, Texture

TEXTURE = Texture(ALL_FAMILIES, 224)
TEXTURE_GRID = 14  # divides the side of every band
_PATCH = 14  # the fewest pixels along one cell of a map


def _middle_layers(network: nn.Module) -> tuple[str, ...]:
    """Choose the layers that locate best: later ones describe objects, and lose the place."""
    stages = list(getattr(network, "feature_info", ()))
    if len(stages) < 4:
        return last_layers(network)
    if stages[0]["reduction"] == stages[-1]["reduction"]:  # a transformer: half and 3/4 deep
        return tuple(stages[len(stages) * quarters // 4 - 1]["module"] for quarters in (2, 3))
    return tuple(stage["module"] for stage in stages[-3:-1])


def _keep_map(maps: Tensor, _token: Tensor | None) -> Tensor:
    if maps.ndim != 4:
        raise ValueError("Attention needs maps, but a layer gives a vector. Name others in layers.")
    return maps.clone()  # the next layer may work in place


@dataclass(frozen=True)
class PatchMaps(NetworkExtractor):
    """The layers' maps on one grid, as float16 (n, views, g, g, C). View 1 is mirrored."""

    mirror: bool

    def identity(self) -> str:
        return f"patch maps 1 {self.backbone.identity()} {self.layers} {self.mirror}"

    def batch_size(self, device: torch.device) -> int:
        return max(1, super().batch_size(device) // (1 + self.mirror))

    def build(self, device: torch.device, precision: str) -> BatchFunction:
        taps = Taps(self.backbone, self.layers or _middle_layers, _keep_map, device, precision)

        def maps(images: Tensor) -> Tensor:
            views = torch.stack([images, images.flip(3)][: 1 + self.mirror], 1)
            layers = taps(views.flatten(0, 1))
            side = min(max(layer.shape[2] for layer in layers), self.size // _PATCH)
            joined = torch.cat([F.adaptive_avg_pool2d(layer, side) for layer in layers], 1)
            return to_half(joined.permute(0, 2, 3, 1).unflatten(0, views.shape[:2]))

        return self.at_precision(maps, device, precision)


class TextureCells(Extractor):
    """The moments of each texture band in each cell, from which any weighting can be had."""

    size = TEXTURE.size

    def identity(self) -> str:
        return f"cells {TEXTURE_GRID} {TEXTURE.identity()}"

    def build(self, device: torch.device, precision: str) -> BatchFunction:
        return lambda images: TEXTURE.cells(images, TEXTURE_GRID, compiles(device, precision))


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
