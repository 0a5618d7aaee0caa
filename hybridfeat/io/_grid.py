"""``Grid``: where the voxels of a volume lie in space.

Files store voxels in any of 48 axis orders and directions. The library computes in one of them,
called *upright*: the axes run towards the patient's head, back and left. So an axial slice has the
face at the top and the patient's left on the right, as radiologists view it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

PLANES = ("axial", "coronal", "sagittal")  # Each is cut across the upright axis of its number.

# DICOM and ITK count millimetres to the left and the back; NIfTI to the right and the front.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def check_plane(plane: str) -> None:
    if plane not in PLANES:
        raise ValueError(f"plane={plane!r} is not one of {', '.join(PLANES)}.")


@dataclass(frozen=True)
class Grid:
    """The shape of a volume as stored, and NIfTI's affine from voxel numbers to millimetres."""

    shape: tuple[int, ...]
    rows: tuple[tuple[float, ...], ...]  # This is the affine, in a form that compares and hashes.

    @classmethod
    def of(cls, shape: Any, affine: np.ndarray) -> Self:
        if not abs(np.linalg.det(affine)) > 0:
            raise ValueError("its header gives no usable voxel size or direction")
        return cls(tuple(map(int, shape)), tuple(map(tuple, np.asarray(affine, float).tolist())))

    @classmethod
    def of_upright(cls, shape: Any, spacing: Any) -> Self:
        """Make the grid of voxels that are upright already, and have no known place."""
        steps = np.diag([*spacing, 1.0])[[2, 1, 0, 3]]
        return cls.of(shape, LPS_TO_RAS @ steps)

    @property
    def affine(self) -> np.ndarray:
        return np.array(self.rows)

    @property
    def spacing(self) -> np.ndarray:
        """The size of a voxel along each stored axis, in millimetres."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def centre(self) -> np.ndarray:
        return (self.affine @ [*(np.array(self.shape) - 1) / 2, 1])[:3]

    @cached_property
    def _upright_axes(self) -> tuple[list[int], tuple[int, ...]]:
        """The stored axis nearest to each upright one, and the upright axes that run backwards."""
        towards = (LPS_TO_RAS @ self.affine)[2::-1, :3] / self.spacing
        closeness, axes = np.abs(towards), [0, 0, 0]
        for _ in range(3):
            upright, stored = np.unravel_index(closeness.argmax(), (3, 3))
            axes[upright] = int(stored)
            closeness[upright, :] = closeness[:, stored] = -1
        return axes, tuple(i for i, axis in enumerate(axes) if towards[i, axis] < 0)

    @cached_property
    def upright(self) -> Grid:
        """The same voxels in the same places, numbered in upright order."""
        axes, backwards = self._upright_axes
        affine, shape = self.affine[:, [*axes, 3]], [self.shape[axis] for axis in axes]
        for axis in backwards:
            affine[:, 3] += (shape[axis] - 1) * affine[:, axis]
            affine[:, axis] *= -1
        return Grid.of(shape, affine)

    def to_upright(self, voxels: np.ndarray) -> np.ndarray:
        axes, backwards = self._upright_axes
        return np.flip(voxels.transpose(axes), backwards)

    def to_stored(self, voxels: np.ndarray) -> np.ndarray:
        axes, backwards = self._upright_axes
        return np.flip(voxels, backwards).transpose(np.argsort(axes))

    def slice_numbers(self, plane: str) -> range:
        """Give the file's own number of each slice of a plane, in upright order."""
        axis = PLANES.index(plane)
        numbers = range(self.upright.shape[axis])
        return numbers[::-1] if axis in self._upright_axes[1] else numbers

    def plane_across(self, stored_axis: int) -> str:
        """Give the plane of the slices that are stacked along a stored axis."""
        return PLANES[self._upright_axes[0].index(stored_axis)]

    def plane_to_cut(self, wanted: str) -> str:
        """Give the wanted plane, or that of the one picture in a volume one voxel thick."""
        shape = self.upright.shape
        return PLANES[shape.index(1)] if 1 in shape else wanted

    def has_voxels_of(self, other: Grid) -> bool:
        """Tell whether two grids have the same voxels in space, in whichever order."""
        ours, theirs = self.upright, other.upright
        return ours.shape == theirs.shape and np.allclose(ours.affine, theirs.affine, atol=1e-3)

    def contains(self, point: np.ndarray) -> bool:
        voxel = np.linalg.solve(self.affine, [*point, 1])[:3]
        return bool(((voxel >= -0.5) & (voxel <= np.array(self.shape) - 0.5)).all())


def sections(upright: np.ndarray, plane: str) -> np.ndarray:
    """View upright voxels as a stack (n, H, W) of one plane's slices, with the crown at the top."""
    axis = PLANES.index(plane)
    stack = np.moveaxis(upright, axis, 0)
    return stack[:, ::-1] if axis else stack
