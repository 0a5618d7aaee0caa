"""Handcrafted features of each voxel of a scan, relative to its own brain and in millimetres.

They are computed on a *stack*: all slices of one plane, with pixels of at least 2 mm.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ..engine import ALGORITHMS, Cache, Job
from ..io import PLANES, Scan, Slice, content_keys, head_region, sections

_PIXEL = 2.0  # This is in millimetres, as all lengths here are.
_DEEP_EVERY, _FEWEST_TO_SKIP = 3.0, 32


def gaussian_weights(count: int, step: float, millimetres: float, device: torch.device) -> Tensor:
    """Give the weight (count, count) between each two of ``count`` places, ``step`` mm apart."""
    places = torch.arange(count, device=device) * step
    return torch.exp(-0.5 * ((places[:, None] - places) / millimetres) ** 2)


def blur(values: Tensor, spacing: np.ndarray, millimetres: float) -> Tensor:
    """Blur the last ``len(spacing)`` axes with a Gaussian, whose weights add up to 1 at an edge."""
    for axis, step in enumerate(spacing.tolist(), -len(spacing)):
        weights = gaussian_weights(values.shape[axis], step, millimetres, values.device)
        weights = F.normalize(weights * (weights > 1e-4), p=1)
        if axis == -1:
            values = values @ weights.T
        else:  # The later axes make the columns of one product, so that nothing is transposed.
            values = (weights @ values.flatten(axis + 1)).view_as(values)
    return values


@dataclass(frozen=True)
class Stack:
    """The slices of one scan, in one plane and some of its sequences. It has no mask."""

    scan: Scan
    plane: str
    sequences: tuple[str, ...]

    @classmethod
    def around(cls, image: Slice) -> Stack | None:
        """Give the stack that a slice lies in. A lone or a turned picture has none."""
        scan = image.scan
        if scan is None or image.view or not set(image.sequences) <= set(scan.sequences):
            return None
        is_flat = 1 in scan.grid.shape
        return None if is_flat else cls(scan.without_mask(), image.plane, image.sequences)

    @cached_property
    def _extents(self) -> tuple[np.ndarray, np.ndarray]:
        upright, across = self.scan.grid.upright, PLANES.index(self.plane)
        order = [across, *(axis for axis in range(3) if axis != across)]
        return np.array(upright.shape)[order], (upright.spacing * upright.shape)[order]

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """The slices, and the rows and columns of each."""
        voxels, millimetres = self._extents
        coarse = np.rint(millimetres / _PIXEL).clip(np.minimum(voxels, 32), voxels)
        return int(voxels[0]), int(coarse[1]), int(coarse[2])

    @property
    def spacing(self) -> np.ndarray:
        return self._extents[1] / self.shape

    @cached_property
    def deep_positions(self) -> list[int]:
        """The slices that the network sees. Thin ones are so alike that one in 3 mm is enough."""
        count = self.shape[0]
        step = int(_DEEP_EVERY / self.spacing[0] + 0.05) if count >= _FEWEST_TO_SKIP else 1
        return sorted({*range(0, count, max(1, step)), count - 1})

    def positions(self, slices: Sequence[Slice]) -> list[int]:
        return [self.scan.position_of(image) for image in slices]

    def nearest_deep(self, slices: Sequence[Slice]) -> np.ndarray:
        """Give, for each slice, the index in ``deep_positions`` of the nearest one."""
        return np.abs(np.subtract.outer(self.positions(slices), self.deep_positions)).argmin(1)

    def slice_at(self, position: int) -> Slice:
        return self.scan.slice_at(position, self.plane).select(self.sequences)

    def voxel_features(self, job: Job) -> Tensor:
        """Give (2 + sequences, *shape): the head, its inner part, and each relative intensity."""
        cache = Cache(job.cache, f"voxels-{ALGORITHMS['scan maps']}")
        if (found := cache.get(self.key)) is None:
            cache.put(self.key, found := self._compute(job.runtime.device).half().cpu().numpy())
        return torch.tensor(found, device=job.runtime.device).float()

    def head_squares(self, job: Job) -> np.ndarray:
        """Give top, left, height and width of each deep slice's square, as shares of the image."""
        cache = Cache(job.cache, f"squares-{ALGORITHMS['scan maps']}")
        if (found := cache.get(self.key)) is None:
            squares = [_head_square(self.slice_at(place)) for place in self.deep_positions]
            cache.put(self.key, found := np.array(squares, np.float32))
        return found

    def drawn(self, image: Slice, job: Job) -> Tensor:
        """Give the share of each pixel of the stack that a slice's own mask covers."""
        assert image.mask_source is not None
        cache, (key,) = Cache(job.cache, "drawn"), content_keys([image.mask_source])
        if (found := cache.get(key := f"{key}{self.shape[1]}x{self.shape[2]}")) is None:
            mask = torch.tensor(np.array(image.mask_source.as_mask(), np.float32))
            cache.put(
                key, found := F.adaptive_avg_pool2d(mask[None], self.shape[1:])[0].half().numpy()
            )
        return torch.tensor(found).float()

    @cached_property
    def key(self) -> str:
        """The name of the stack in a cache."""
        digests = [self.scan.aligned[name].digest() for name in self.sequences]
        return hashlib.sha256(f"{digests} {self.plane}".encode()).hexdigest()[:40]

    def _compute(self, device: torch.device) -> Tensor:
        images = []
        for name in self.sequences:
            voxels = np.array(sections(self.scan.aligned[name].voxels(), self.plane), np.float32)
            images.append(
                F.adaptive_avg_pool2d(torch.from_numpy(voxels).to(device), self.shape[1:])
            )
        head = torch.from_numpy(head_region(images[0].cpu().numpy())).to(images[0])
        # Depth is measured within each slice, so that it means the same in a slab of a few.
        inner = head * (blur(head, self.spacing[1:], 16) > 0.8)
        brain = (inner if inner.sum() > 100 else head) > 0
        share = blur(head, self.spacing, 2).clamp_min(1e-2)
        relative = [blur(_relative(i, brain) * head, self.spacing, 2) / share for i in images]
        return torch.stack([head, inner, *relative])


def rows_by_stack(slices: Sequence[Slice]) -> dict[Stack | None, list[int]]:
    """Sort rows by the stack that they lie in. Lone pictures are under None."""
    rows = defaultdict(list)
    for row, image in enumerate(slices):
        rows[Stack.around(image)].append(row)
    return rows


def nearest_deep_slices(slices: Sequence[Slice]) -> list[Slice]:
    """Replace each slice of a scan by the nearest one that the network sees."""
    result = list(slices)
    for stack, rows in rows_by_stack(slices).items():
        if stack:
            deep = [stack.slice_at(place) for place in stack.deep_positions]
            for row, nearest in zip(
                rows, stack.nearest_deep([slices[r] for r in rows]), strict=True
            ):
                result[row] = deep[nearest]
    return result


def _relative(image: Tensor, brain: Tensor) -> Tensor:
    """Give intensities less the brain's median, in units of its interquartile range."""
    if not brain.any():
        return torch.zeros_like(image)
    low, median, high = np.percentile(image[brain].cpu().numpy(), [25, 50, 75])
    return ((image - median) / (high - low or float(image.std()) or 1)).clamp(-6, 12)


def _head_square(image: Slice) -> np.ndarray:
    top, left, side = image.head_box(whole := image.whole())
    return np.array([top, left, side, side]) / [*whole.shape, *whole.shape]
