"""The square around the head."""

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


def cut(image: np.ndarray, box: Box) -> np.ndarray:
    """Cut a box out of an image, with zeros where it reaches outside."""
    top, left, side = box
    margin = max(0, -top, -left, top + side - image.shape[0], left + side - image.shape[1])
    return np.pad(image, margin)[top + margin :, left + margin :][:side, :side]
