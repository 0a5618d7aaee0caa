"""The size, shape and place of a region, in millimetres."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist

from ._anatomy import Anatomy

_SMOOTHING = 0.6  # The outline is smoothed by this share of a voxel's longest side.

_FAMILIES = {
    "size": "volume_mm3 surface_mm2 longest_diameter_mm major_axis_mm middle_axis_mm minor_axis_mm",
    "form": "sphericity elongation flatness solidity ellipsoid_fill margin_fluctuation main_piece",
    "place": "up_mm back_mm left_mm off_midline_mm depth_mm across_midline",
}
# These are each column's name and its family.
SHAPE = {f"shape_{name}": family for family, names in _FAMILIES.items() for name in names.split()}


def shape(anatomy: Anatomy) -> np.ndarray:
    """Give the columns of ``SHAPE``."""
    from skimage.measure import mesh_surface_area

    region, to_space = anatomy.region[anatomy.box], anatomy.grid.affine[:3, :3]
    volume = len(anatomy.indices) * abs(np.linalg.det(to_space))
    spread = np.cov(anatomy.indices.T, bias=True)
    # A region is at least one voxel thick in any direction, and that has a variance of 1 / 12.
    np.fill_diagonal(spread, spread.diagonal().clip(1 / 12))
    variances, directions = np.linalg.eigh(to_space @ spread @ to_space.T)
    variances = variances.clip(anatomy.grid.spacing.min() ** 2 / 12)
    minor, middle, major = 2 * np.sqrt(5 * variances)  # These are an ellipsoid's full axes.

    corners, triangles = _outline(region, anatomy.grid.spacing)
    corners = corners @ to_space.T
    surface, hull = mesh_surface_area(corners, triangles), ConvexHull(corners)
    enclosed = abs(np.linalg.det(corners[triangles]).sum()) / 6
    # In these units, every point on the surface of an ellipsoid has the same radius.
    radii = np.linalg.norm((corners - corners.mean(0)) @ directions / np.sqrt(variances), axis=1)
    pieces = np.bincount(ndimage.label(region, np.ones((3, 3, 3)))[0][region])

    size = [volume, surface, pdist(corners[hull.vertices]).max(), major, middle, minor]
    form = [
        (36 * np.pi * enclosed**2) ** (1 / 3) / surface,
        middle / major,
        minor / major,
        enclosed / hull.volume,
        volume / (np.pi / 6 * major * middle * minor),
        radii.std() / radii.mean(),
        pieces.max() / pieces.sum(),
    ]
    return np.array([*size, *form, *_place(anatomy)])


def _outline(region: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the corners (n, 3), in voxels, and the triangles of a region's surface.

    The steps between voxels would add a tenth to the area, and more with thick slices. So the
    region is smoothed alike in all directions, and cut at the level that keeps its volume.
    """
    from skimage.measure import marching_cubes

    sigmas = _SMOOTHING * spacing.max() / spacing
    padded = np.pad(region, [(int(2 * sigma) + 2,) * 2 for sigma in sigmas])
    smooth = ndimage.gaussian_filter(padded.astype(np.float32), sigmas, mode="constant")
    count = int(region.sum())
    level = np.partition(smooth.ravel(), [-count - 1, -count])[[-count - 1, -count]].mean()
    corners, triangles, *_ = marching_cubes(np.pad(smooth, 1), min(level, 0.9 * smooth.max()))
    return corners.astype(float), triangles


def _place(anatomy: Anatomy) -> list[float]:
    """Place the region's centre from the brain's, along the axes of the upright grid."""
    centre = np.array(ndimage.center_of_mass(anatomy.brain)) * anatomy.steps
    offsets = (anatomy.indices - centre) * anatomy.grid.spacing
    up, back, left = offsets.mean(0)
    depth = anatomy.head_depth[tuple((anatomy.indices // anatomy.steps).T)].mean()
    on_the_left = (offsets[:, 2] > 0).mean()
    return [up, back, left, abs(left), depth, min(on_the_left, 1 - on_the_left)]
