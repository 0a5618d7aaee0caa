"""The attention heads of one model: their training on frozen maps, and their scores."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import joblib
import numpy as np
import torch
from torch import Tensor

from ..engine import (
    State,
    computing,
    count_workers,
    crop_to_head,
    in_threads,
    restored,
    seeded,
    state_of,
)
from ..folds import stratified_sample
from ..io import Slice
from ._attention import CHANNELS, FINE, Head, Projection, TrainingSet, train_head
from ._frozen import FrozenMaps, mask_grids

TRAINING_BYTES = 2**30  # Past this size of projected maps, the heads train on a sample.
_PROJECTION_IMAGES = 128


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
