"""Where the head is: its square in a slice, and its region in a volume."""

import numpy as np

Box = tuple[int, int, int]  # top, left, side; it may reach outside the image


def head_box(image: np.ndarray) -> Box:
    """Find the square that holds the large bright regions of an image in [0, 1]."""
    from scipy import ndimage

    step = max(1, min(image.shape) // 96)
    small = ndimage.uniform_filter(image[::step, ::step], 3)
    regions, count = ndimage.label(small > 0.5 * small.mean())
    if count == 0:
        return 0, 0, max(image.shape)
    areas = np.bincount(regions.ravel())
    areas[0] = 0
    rows, columns = np.nonzero((areas >= areas.max() / 5)[regions])  # not captions or rulers
    side = (max(np.ptp(rows), np.ptp(columns)) + 1) * step
    side = max(side, min(image.shape) // 2)  # a sliver of scalp is not blown up to a whole head
    top, left = (((v.min() + v.max() + 1) * step - side) // 2 for v in (rows, columns))
    return int(top), int(left), int(side)


def cut(image: np.ndarray, top: int, left: int, shape: tuple[int, ...]) -> np.ndarray:
    """Cut a rectangle out of an image, with zeros where it reaches outside."""
    result = np.zeros(shape, image.dtype)
    inside = image[max(top, 0) : top + shape[0], max(left, 0) : left + shape[1]]
    result[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return result


def head_region(voxels: np.ndarray) -> np.ndarray:
    """Mark the head in upright voxels: all that is above the background, with holes filled."""
    from scipy import ndimage

    low, high = np.percentile(voxels, [1, 99])
    in_plane = ndimage.generate_binary_structure(2, 1)[None]
    return ndimage.binary_fill_holes(voxels > low + 0.1 * (high - low), in_plane)


def head_overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Give the share of the smaller head that lies within the other, for volumes on one grid."""
    coarse = tuple(slice(None, None, max(1, side // 64)) for side in first.shape)
    a, b = head_region(first[coarse]), head_region(second[coarse])
    return (a & b).sum() / max(1, min(a.sum(), b.sum()))
