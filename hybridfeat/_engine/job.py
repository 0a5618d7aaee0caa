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

from .device import BatchFunction

# Part of every cache key. Raise it when decoding, scaling or resizing gives other pixels.
_PIXELS_VERSION = 1


class Extractor(ABC):
    """A function of one image that learns nothing. It is light until ``build`` is called."""

    size: int  # images arrive as (n, 1, size, size), in [0, 1]

    @abstractmethod
    def identity(self) -> str:
        """Give text that differs whenever the result can: parameters, weights, version."""

    @abstractmethod
    def build(self, device: torch.device, precision: str) -> BatchFunction:
        """Load what is needed and give the function, which several threads may call at once."""

    def batch_size(self, device: torch.device) -> int:
        return 8 if device.type == "cpu" else 128


@dataclass(frozen=True)
class Job:
    extractor: Extractor
    device: torch.device
    precision: str
    batch_size: int
    cache: bool | str | LRUCache

    @cached_property
    def key(self) -> str:
        """The name of this computation in the cache."""
        parts = _PIXELS_VERSION, self.extractor.identity(), self.device.type, self.precision
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cached(LRUCache(8), key=lambda job: (job.key, job.device), lock=threading.Lock())
def built(job: Job) -> BatchFunction:
    """Build a job's function, or find it among the latest ones. Clones thus share a network."""
    return job.extractor.build(job.device, job.precision)


def resize(image: np.ndarray, size: int | tuple[int, ...]) -> Tensor:
    """Resample one image to a square or a shape, as (1, 1, H, W): bilinear, antialiased."""
    pixels = torch.from_numpy(image)[None, None]
    shape = size if isinstance(size, tuple) else (size, size)
    if image.shape == shape:
        return pixels
    return F.interpolate(pixels, shape, mode="bilinear", antialias=True)
