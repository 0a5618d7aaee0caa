"""The base of the estimators that train a network."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import Interval
from torch import Tensor

from ..folds import Split, validation_split
from ..io import Slice
from ._base import COUNT, ImageEstimator
from ._cache import Cache, new_memory
from ._device import BatchFunction, Runtime, computing, count_workers, draw_seed, seeded
from ._extract import extract, stream
from ._job import Extractor, Job
from ._training import Trainer

CHUNK = 128  # images whose results are in hand at once


@dataclass(frozen=True)
class Pixels(Extractor):
    """The resized image itself, as float16."""

    size: int
    devices = ("cpu",)

    def identity(self) -> str:
        return f"pixels 1 {self.size}"

    def build(self, runtime: Runtime) -> BatchFunction:
        return lambda images: images.half()


class Feed:
    """A job's results for any rows: computed once, then read from the cache a batch at a time."""

    def __init__(self, slices: Sequence[Slice], job: Job, n_jobs: int | None) -> None:
        self._slices, self._job, self._n_jobs = slices, job, n_jobs
        self._ready = False

    def prepare(self, rows: np.ndarray, verbose: bool, feeds: int = 1) -> None:
        """Compute in the order of the files, since shuffled batches would reopen each volume.

        This is done again only if the other ``feeds`` have pushed the results out of the cache.
        """
        if self._ready:
            return
        chosen, size = [self._slices[row] for row in rows], 0
        for _, (table,) in stream(chosen, [self._job], CHUNK, n_jobs=self._n_jobs, verbose=verbose):
            size += table.nbytes
        cache = Cache(self._job.cache, self._job.key)
        self._ready = not cache.can_hold(size) or cache.can_hold(feeds * size)

    def __call__(self, rows: np.ndarray) -> Tensor:
        (table,) = extract([self._slices[row] for row in rows], [self._job], n_jobs=self._n_jobs)
        return torch.from_numpy(table)


def batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Cut rows into batches of at most ``size``, all of about one length."""
    return np.array_split(rows, -(-len(rows) // size))


class TrainedEstimator(ImageEstimator):
    """An image estimator that trains a network. Its weights are kept as arrays."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ImageEstimator._parameter_constraints,
        "epochs": [COUNT],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "patience": [COUNT],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="both")],
        "random_state": [Interval(Integral, 0, 2**32 - 1, closed="both"), None],
    }
    _last_fitted = "state_"
    epochs: int
    learning_rate: float
    patience: int
    validation_fraction: float
    random_state: int | None

    @contextmanager
    def _training(self) -> Iterator[tuple[Trainer, np.random.Generator]]:
        """Set the threads and the seeds for a fit."""
        runtime, seed = self._runtime(), draw_seed(self.random_state)
        schedule = self.epochs, self.learning_rate, self.patience
        with computing(count_workers(self.n_jobs)), seeded(seed, runtime.device):
            trainer = Trainer(*schedule, runtime, bool(self.verbose))
            yield trainer, np.random.default_rng(seed)

    def _hold_out(self, labels: np.ndarray, groups: Any, random: np.random.Generator) -> Split:
        """Choose whole groups to validate on; none if there are too few."""
        count = round(1 / self.validation_fraction) if self.validation_fraction else 0
        return validation_split(labels, groups, count, int(random.integers(2**30)))

    def _feeds(self, slices: Sequence[Slice], extractors: Sequence[Extractor]) -> list[Feed]:
        """With ``cache=False``, the feeds share a cache that ends with the fit."""
        jobs, own = map(self._job, extractors), new_memory()
        return [
            Feed(slices, replace(job, cache=own) if job.cache is False else job, self.n_jobs)
            for job in jobs
        ]
