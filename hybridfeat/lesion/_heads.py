"""The attention heads of one model: their training on frozen maps, and their scores."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import joblib
import numpy as np
import torch
from torch import Tensor

from ..engine import (
    Job,
    State,
    computing,
    count_workers,
    crop_to_head,
    in_threads,
    restored,
    seeded,
    state_of,
    stream,
)
from ..folds import stratified_sample
from ..io import Slice, content_keys
from ._attention import CHANNELS, FINE, Head, Projection, TrainingSet, train_head
from ._frozen import mask_grids

TRAINING_BYTES = 2**30  # Past this size of projected maps, the heads train on a sample.
_PROJECTION_IMAGES = 128
_CHUNK = 128  # This many images' maps are in hand at once, at 224 pixels.


@dataclass(frozen=True)
class FrozenMaps:
    """Streams the patch maps of images, and the results of any further jobs."""

    jobs: list[Job]
    n_jobs: int | None
    verbose: bool

    @property
    def device(self) -> torch.device:
        return self.jobs[0].runtime.device

    def of(self, slices: Sequence[Slice]) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Give the jobs' results a few images at a time, with their rows.

        The maps are (n, views, g, g, C), with the channels of all sequences side by side.
        """
        step = max(1, _CHUNK * 224**2 // max(224, self.jobs[0].extractor.size) ** 2)
        # One image's maps fit a core's cache, and then no rounding depends on the other images.
        size = 1 if self.device.type == "cpu" else self.jobs[0].batch_size
        n_sequences = len(slices[0].sequences)
        for rows, tables in stream(
            slices, self.jobs, step, n_jobs=self.n_jobs, verbose=self.verbose
        ):
            for i in range(0, len(rows), size):
                maps, *cells = (torch.from_numpy(t[i : i + size]).to(self.device) for t in tables)
                maps = maps.unflatten(1, (n_sequences, -1)).movedim(1, 4).flatten(4)
                yield rows[i : i + size], [maps.float(), *cells]

    def means(self, slices: Sequence[Slice]) -> np.ndarray:
        """Give each image's mean map, as (n, C)."""
        keys = content_keys(slices)
        distinct = dict(zip(keys, slices, strict=True))
        names = list(distinct)
        found: dict[str, np.ndarray] = {}
        for rows, (maps, *_) in self.of(list(distinct.values())):
            means = maps.mean((1, 2, 3)).cpu().numpy()
            found |= {names[row]: mean for row, mean in zip(rows, means, strict=True)}
        return np.stack([found[key] for key in keys])


def train_heads(
    frozen: FrozenMaps,
    slices: list[Slice],
    labels: np.ndarray,
    shares: list[np.ndarray],
    epochs: int | None,
    seed: int,
) -> tuple[Projection, list[State], int]:
    """Train a head on each share of the rows.

    Gives the projection of the maps, the heads' weights, and how many masks were used.
    """
    workers = count_workers(frozen.n_jobs)
    with computing(workers):
        few = [slices[row] for row in stratified_sample(labels, _PROJECTION_IMAGES, least=1)]
        found = {
            r: m for rs, t in frozen.of(few) for r, m in zip(rs, t[0].half().cpu(), strict=True)
        }
        maps = torch.stack([found[row] for row in range(len(few))])  # One order, cached or not.
        projection = Projection.fit(maps[:, :1])
        shape = (*maps.shape[1:4], min(CHANNELS, maps.shape[4]))
        sample = stratified_sample(labels, max(1, TRAINING_BYTES // (2 * int(np.prod(shape)))))
        chosen = [slices[row] for row in sample]
        masks = mask_grids(chosen, FINE * shape[1], frozen.jobs[0], workers)
        projected = torch.empty(len(sample), *shape, dtype=torch.float16)
        for rows, tables in frozen.of(chosen):
            projected[rows] = projection(tables[0]).half().cpu()
    data = TrainingSet(projected, torch.from_numpy(labels[sample]), masks)
    with seeded(seed):
        heads = [Head(shape[-1], int(labels.max()) + 1) for _ in shares]
    stop = threading.Event()

    def train(i: int) -> None:
        rows = torch.from_numpy(np.flatnonzero(np.isin(sample, shares[i])))
        train_head(heads[i], data, rows, epochs, seed + i, frozen.device, stop)

    in_threads(train, range(len(heads)), workers, stop)
    if not (n_masks := int(masks[:, 0, 0].isfinite().sum())):
        for head in heads:
            head.sharpen()
    return projection, [state_of(head) for head in heads], n_masks


@dataclass(frozen=True)
class Heads:
    """Trained heads, with all that they need to score images."""

    frozen: FrozenMaps
    projection: Projection
    states: list[State]
    crop: bool

    @cached_property
    def key(self) -> str:
        """A name that differs whenever the scores can."""
        learned = self.projection.weight, self.projection.bias, self.states
        return joblib.hash((self.frozen.jobs[0].key, self.crop, learned))

    def only(self, chosen: Iterable[bool]) -> Self:
        return replace(self, states=list(compress(self.states, chosen)))

    def scores(self, slices: list[Slice]) -> Iterator[tuple[list[int], Tensor, list[Tensor]]]:
        """Give rows, their scores (heads, n, g, g) averaged over views, and the frozen results."""
        shape = len(self.projection.bias), len(self.states[0]["classify.bias"])
        heads = [restored(lambda: Head(*shape), state, self.frozen.device) for state in self.states]
        for rows, (maps, *cells) in self.frozen.of(crop_to_head(slices) if self.crop else slices):
            projected = self.projection(maps).flatten(0, 1)
            scores = torch.stack([head(projected)[0] for head in heads])
            plain, *mirrored = scores.unflatten(1, maps.shape[:2]).unbind(2)
            yield rows, (plain + mirrored[0].flip(3)) / 2 if mirrored else plain, [maps, *cells]

    def mean_scores(self, slices: list[Slice]) -> Tensor:
        """Give the mean of the heads' scores, as (n, g, g)."""
        found: dict[int, Tensor] = {}
        for rows, scores, _ in self.scores(slices):
            found |= dict(zip(rows, scores.mean(0), strict=True))
        return torch.stack([found[row] for row in range(len(slices))])
