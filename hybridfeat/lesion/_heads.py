"""The attention heads of one model: their training on frozen maps, and their scores."""

import threading
from collections.abc import Callable, Iterable, Sequence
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
    share_out,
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
        maps = frozen.apply(lambda _, maps, *_further: maps.half(), few)
        projection = Projection.fit(maps[:, :1])
        shape = (*maps.shape[1:4], min(CHANNELS, maps.shape[4]))
        sample = stratified_sample(labels, max(1, TRAINING_BYTES // (2 * int(np.prod(shape)))))
        chosen = [slices[row] for row in sample]
        masks = mask_grids(chosen, FINE * shape[1], frozen.jobs[0], workers)
        projected = frozen.apply(lambda _, maps, *_further: projection(maps).half(), chosen)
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
    """Trained heads, with all that they need to score images.

    With ``mirror``, an image and its mirror image both get the mean of their scores.
    """

    frozen: FrozenMaps
    projection: Projection
    states: list[State]
    crop: bool
    mirror: bool

    @cached_property
    def key(self) -> str:
        """A name that differs whenever the scores can."""
        learned = self.projection.weight, self.projection.bias, self.states
        return joblib.hash((self.frozen.jobs[0].key, self.crop, self.mirror, learned))

    def only(self, chosen: Iterable[bool]) -> Self:
        return replace(self, states=list(compress(self.states, chosen)))

    def apply(self, function: Callable[..., Tensor], slices: list[Slice]) -> Tensor:
        """Give ``function(rows, scores, maps, *further)``, as ``FrozenMaps.apply`` does.

        The scores are (heads, rows, views, g, g).
        """
        shape = len(self.projection.bias), len(self.states[0]["classify.bias"])
        heads = [restored(lambda: Head(*shape), state, self.frozen.device) for state in self.states]

        def with_scores(rows: list[int], maps: Tensor, *further: Tensor) -> Tensor:
            projected = self.projection(maps).flatten(0, 1)
            scores = torch.stack([head(projected)[0] for head in heads])
            scores = scores.unflatten(1, maps.shape[:2])
            scores = (scores + scores.flip(2, 4)) / 2 if self.mirror else scores
            return function(rows, scores, maps, *further)

        return self.frozen.apply(with_scores, crop_to_head(slices) if self.crop else slices)

    def mean_scores(self, slices: list[Slice]) -> Tensor:
        """Give the mean of the heads' scores, as (n, g, g)."""
        return self.apply(lambda _, scores, *_further: scores[:, :, 0].mean(0), slices)
