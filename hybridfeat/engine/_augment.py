"""Random rotation, shift, zoom and flip."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ._device import BatchFunction, Runtime
from ._job import Extractor, Job, built

DRAWS = 5  # random numbers per image
_DEGREES, _SHIFT, _ZOOM = 15, 0.05, 0.1


def augment(images: Tensor, draws: Tensor) -> Tensor:
    """Move each image (n, sequences, H, W) by its row of ``draws``, which are uniform in [0, 1)."""
    angle, zoom, right, down, flip = (2 * draws.to(images.dtype).to(images.device) - 1).unbind(1)
    angle, scale = math.radians(_DEGREES) * angle, 1 + _ZOOM * zoom
    cos, sin, mirror = scale * angle.cos(), scale * angle.sin(), torch.where(flip < 0, -1, 1)
    matrix = [mirror * cos, -mirror * sin, 2 * _SHIFT * right, sin, cos, 2 * _SHIFT * down]
    grid = F.affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), list(images.shape), False)
    return F.grid_sample(images, grid, align_corners=False)


@dataclass(frozen=True)
class Viewed(Extractor):
    """Another extractor, on one fixed view of each image. With no seed, that is its mirror image.

    A random view is drawn from the seed and the pixels, so it can be cached as any result is.
    """

    inner: Extractor
    seed: tuple[int, int] | None

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.inner.size

    @property
    def devices(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.inner.devices

    def identity(self) -> str:
        return f"view 1 {self.seed} {self.inner.identity()}"

    def batch_size(self, device: torch.device) -> int:
        return self.inner.batch_size(device)

    def build(self, runtime: Runtime) -> BatchFunction:
        inner = built(Job(self.inner, runtime, 1, False))
        if (seed := self.seed) is None:
            return lambda images: inner(images.flip(3))

        def run(images: Tensor) -> Tensor:
            sums = (255 * images).long().sum((1, 2, 3)).tolist()
            draws = [np.random.default_rng([*seed, total]).random(DRAWS) for total in sums]
            return inner(augment(images, torch.from_numpy(np.stack(draws))))

        return run
