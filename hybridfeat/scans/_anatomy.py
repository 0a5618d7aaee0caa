"""Where the brain and a region lie in upright voxels. All lengths are in millimetres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..io import Grid, head_region

Box = tuple[slice, ...]

_COARSE = 3.0  # The head is found on voxels of about this size.
_SCALP = 15.0  # Whatever lies deeper than this is taken for brain.
_CEREBRUM = 80.0  # This far down from its top, the inner head holds little but brain.
_MARGIN = 5.0  # This is the width of the shell around a region.
_FEWEST = 50  # This many voxels are enough for a median.


@dataclass(frozen=True)
class Anatomy:
    """One scan's region as booleans, with one of its sequences to find the head in."""

    grid: Grid  # This is upright, as the arrays are.
    voxels: np.ndarray
    region: np.ndarray

    @cached_property
    def steps(self) -> np.ndarray:
        """How many voxels make one coarse voxel, along each axis."""
        most = np.maximum(1, np.array(self.grid.shape) // 16)
        return np.rint(_COARSE / self.grid.spacing).clip(1, most).astype(int)

    def coarse(self, voxels: np.ndarray) -> np.ndarray:
        return voxels[tuple(slice(None, None, step) for step in self.steps)]

    @cached_property
    def head(self) -> np.ndarray:
        """The head on the coarse grid. It always holds the region."""
        head = head_region(self.coarse(self.voxels)) | self.coarse(self.region)
        return head if head.any() else ~head

    @cached_property
    def head_depth(self) -> np.ndarray:
        """The distance below the head's surface. The first and last slice are no surface."""
        padded = np.pad(self.head, [(0, 0), (1, 1), (1, 1)])
        depth = ndimage.distance_transform_edt(padded, self.grid.spacing * self.steps)
        return depth[:, 1:-1, 1:-1]

    @cached_property
    def brain(self) -> np.ndarray:
        """The inner, upper part of the head, on the coarse grid.

        Scans differ in how much of the face and the neck they cover, so those must not count.
        """
        inner = self.head_depth > _SCALP
        if inner.sum() < _FEWEST:
            return self.head
        top = np.flatnonzero(inner.any((1, 2)))[-1]
        inner[: max(0, top - int(_CEREBRUM / (self.grid.spacing[0] * self.steps[0])))] = False
        return inner

    def brain_scale(self, voxels: np.ndarray) -> tuple[float, float]:
        """Give a sequence's median in the brain off the region, and its height above black."""
        healthy, coarse = self.brain & ~self.coarse(self.region), self.coarse(voxels)
        median = float(np.median(coarse[healthy if healthy.sum() >= _FEWEST else self.brain]))
        return median, median - float(np.percentile(coarse, 1)) or float(coarse.std()) or 1.0

    @cached_property
    def box(self) -> Box:
        """The part of the volume that holds the region and the shell around it."""
        reach = np.ceil(_MARGIN / self.grid.spacing).astype(int)
        filled = (np.flatnonzero(self.region.any(others)) for others in [(1, 2), (0, 2), (0, 1)])
        return tuple(
            slice(max(0, used[0] - more), min(size, used[-1] + 1 + more))
            for used, more, size in zip(filled, reach, self.region.shape, strict=True)
        )

    @cached_property
    def indices(self) -> np.ndarray:
        """The numbers of the region's voxels, (n, 3)."""
        return np.argwhere(self.region[self.box]) + [side.start for side in self.box]

    @cached_property
    def zones(self) -> dict[str, np.ndarray]:
        """Booleans over ``box``: the region, its deepest and its outermost third, and the shell."""
        inside, spacing = self.region[self.box], self.grid.spacing
        # Padding gives an edge to a region that reaches the end of the volume.
        pad = [(int(size > 1),) * 2 for size in self.region.shape]
        depth = ndimage.distance_transform_edt(np.pad(inside, pad), spacing)
        depth = depth[tuple(slice(n, -n or None) for n, _ in pad)]
        shallow, deep = np.quantile(depth[inside], [1 / 3, 2 / 3])
        places = (
            np.arange(s.start, s.stop) // n for s, n in zip(self.box, self.steps, strict=True)
        )
        shell = self.head[np.ix_(*places)] & ~inside
        if shell.any():
            shell &= ndimage.distance_transform_edt(~inside, spacing) <= _MARGIN
        rim = inside & (depth <= shallow)
        return {
            "lesion": inside,
            "core": depth >= deep,
            "rim": rim,
            "margin": shell if shell.any() else rim,
        }
