"""What is computed once per image, whatever the fold: texture cells and masks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..engine import BatchFunction, Cache, Extractor, Job, Runtime, in_threads
from ..io import Slice, content_keys
from ..texture import ALL_FAMILIES, Texture

TEXTURE = Texture(ALL_FAMILIES, 224)
TEXTURE_GRID = 14  # divides the side of every band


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
