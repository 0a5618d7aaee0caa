"""What is computed once per image, whatever the fold: patch maps, texture cells and masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..engine import BatchFunction, Cache, Extractor, Job, Runtime, in_threads, share_out, stream
from ..io import Slice, content_keys
from ..texture import ALL_FAMILIES, Texture

TEXTURE = Texture(ALL_FAMILIES, 224)
TEXTURE_GRID = 14  # divides the side of every band
_CHUNK = 128  # This many images' maps are in hand at once, at 224 pixels.


@dataclass(frozen=True)
class FrozenMaps:
    """Streams the patch maps of images, and the results of any further jobs.

    The first ``n_views`` jobs give the maps: of the image, and perhaps of its mirror image.
    """

    jobs: list[Job]
    n_views: int
    n_jobs: int | None
    verbose: bool

    @property
    def device(self) -> torch.device:
        return self.jobs[0].runtime.device

    def apply(self, function: Callable[..., Tensor], slices: Sequence[Slice]) -> Tensor:
        """Give ``function(rows, maps, *further)`` for all images, as (n, ...) on the CPU.

        It is called from several threads, for a few rows at a time. The maps are
        (rows, views, g, g, C), with the channels of all sequences side by side.
        """
        step = max(1, _CHUNK * 224**2 // max(224, self.jobs[0].extractor.size) ** 2)
        chunks = stream(slices, self.jobs, step, n_jobs=self.n_jobs, verbose=self.verbose)
        result = torch.empty(0)
        for rows, tables in chunks:
            values = self._on_chunk(function, rows, tables, len(slices[0].sequences))
            if not len(result):
                result = values.new_empty(len(slices), *values.shape[1:])
            result[rows] = values
        return result

    def _on_chunk(
        self,
        function: Callable[..., Tensor],
        rows: list[int],
        tables: list[np.ndarray],
        n_sequences: int,
    ) -> Tensor:
        # One image's maps fit a core's cache, and then no rounding depends on the other images.
        size = 1 if self.device.type == "cpu" else self.jobs[0].batch_size
        pieces = [slice(start, start + size) for start in range(0, len(rows), size)]
        found = {}

        def work(numbers: range) -> None:
            for number in numbers:
                own = [torch.from_numpy(table[pieces[number]]).to(self.device) for table in tables]
                maps = torch.stack(own[: self.n_views], 1)
                maps = maps.unflatten(2, (n_sequences, -1)).movedim(2, 4).flatten(4).float()
                found[number] = function(rows[pieces[number]], maps, *own[self.n_views :]).cpu()

        share_out(work, len(pieces))
        return torch.cat([found[number] for number in range(len(pieces))])

    def means(self, slices: Sequence[Slice]) -> np.ndarray:
        """Give each image's mean map, as (n, C)."""
        keys = content_keys(slices)
        distinct = dict(zip(keys, slices, strict=True))
        means = self.apply(lambda _, maps, *_further: maps.mean((1, 2, 3)), list(distinct.values()))
        found = dict(zip(distinct, means.numpy(), strict=True))
        return np.stack([found[key] for key in keys])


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
