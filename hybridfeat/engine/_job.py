"""What the engine runs: a frozen computation on images, and the settings to run it with."""

import hashlib
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache, cached
from torch import Tensor
from torch.nn import functional as F

from ._device import BatchFunction, Runtime
from ._hardware import BatchLimit
from ._versions import ALGORITHMS

ANY_DEVICE = ("cpu", "cuda", "mps")


class Extractor(ABC):
    """A function of one image that learns nothing. It is light until ``build`` is called."""

    size: int  # Images arrive one sequence at a time, as (n, 1, size, size), in [0, 1].
    # These kinds of device have all of its operations. The CPU stands in for any other.
    devices: tuple[str, ...] = ("cpu", "cuda")

    @abstractmethod
    def identity(self) -> str:
        """Give text that differs whenever the result can: parameters, weights, version."""

    @abstractmethod
    def build(self, runtime: Runtime) -> BatchFunction:
        """Load what is needed and give the function, which several threads may call at once."""

    def batch_size(self, device: torch.device) -> int:
        return 8 if device.type == "cpu" else 128


@dataclass(frozen=True)
class Job:
    """An extractor, with the settings to run it with."""

    extractor: Extractor
    runtime: Runtime
    batch_size: int
    cache: bool | str | LRUCache

    @cached_property
    def key(self) -> str:
        """The name of this computation in the cache."""
        how = self.runtime.device.type, self.runtime.arithmetic, self.runtime.tuned
        parts = ALGORITHMS["pixels"], self.extractor.identity(), how
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cached(LRUCache(8), key=lambda job: (job.key, job.runtime), lock=threading.Lock())
def built(job: Job) -> BatchFunction:
    """Build a job's function, or find it among the latest ones. Clones thus share a network."""
    return job.extractor.build(job.runtime)


@cached(LRUCache(256), key=lambda job: (job.key, job.runtime), lock=threading.Lock())
def batch_limit(job: Job) -> BatchLimit:
    """Give what this process has learned of how many images a job has room for."""
    return BatchLimit()


def resize(image: np.ndarray, size: int | tuple[int, ...]) -> Tensor:
    """Resample one image to a square or a shape, as (1, 1, H, W): bilinear, antialiased."""
    pixels = torch.from_numpy(image)[None, None]
    shape = size if isinstance(size, tuple) else (size, size)
    if image.shape == shape:
        return pixels
    return F.interpolate(pixels, shape, mode="bilinear", antialias=True)
