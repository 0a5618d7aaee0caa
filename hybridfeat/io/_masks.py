"""The stored values of a mask become the region that was drawn."""

import numpy as np

from ._errors import ImageError

_MOST_LABELS = 16  # A mask with more distinct values than this has soft edges.
_LEAST_SOFT_PEAK = 100  # Soft masks in whole numbers run to 100 or 255. Numbered lesions do not.
_JPEG_NOISE = 16  # Compression turns a black picture into a constant below this.


def drawn_region(values: np.ndarray) -> np.ndarray:
    """Give the booleans of a label map, or of a mask that was interpolated or smoothed.

    Any label above zero is lesion. A soft mask is cut halfway between background and lesion.
    """
    if values.dtype == bool:
        return values
    values = np.nan_to_num(values)
    levels = np.unique(values[values > 0])
    is_soft = (len(levels) > _MOST_LABELS and levels[-1] >= _LEAST_SOFT_PEAK) or (levels % 1).any()
    if is_soft and levels[-1] > _MOST_LABELS:
        return values > levels[-1] / 2
    return values >= 0.5


def drawn_in_picture(pixels: np.ndarray, *, is_jpeg: bool = False) -> np.ndarray:
    """Give the booleans of a mask (H, W) or (H, W, C), however the picture marks its background."""
    if is_jpeg:
        return _above_ringing(np.atleast_3d(pixels).astype(int))
    if pixels.ndim == 2:
        return drawn_region(pixels)
    has_alpha = pixels.shape[2] in (2, 4)
    if has_alpha and (np.ptp(alpha := pixels[..., -1]) > 0 or not alpha.any()):
        visible = drawn_in_picture(pixels[..., :-1]) & (alpha > 0)
        # Where no visible pixel has a colour, the region was drawn in black.
        return drawn_region(alpha) & (visible if visible.any() else True)
    colours = pixels[..., : pixels.shape[2] - has_alpha].astype(float)
    return drawn_region(_above_background(colours))


def _above_background(colours: np.ndarray) -> np.ndarray:
    """Give each pixel's distance from black or, under a colour map, from the border's colour."""
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    background = np.median(border, axis=0)
    if np.ptp(background) == 0 or not colours.any(2).all():
        return colours.max(2)
    return np.abs(colours - background).max(2)


def _above_ringing(colours: np.ndarray) -> np.ndarray:
    values = _above_background(colours)
    floor = values.min() if values.min() < _JPEG_NOISE else 0
    return values > (floor + values.max()) / 2


def check_not_filled(mask: np.ndarray, name: str) -> np.ndarray:
    """Refuse a mask (..., H, W) that covers most of its image, and the border too."""
    border = [mask[..., 0, :], mask[..., -1, :], mask[..., 0], mask[..., -1]]
    if np.concatenate(border, axis=-1).mean() > 0.9 and mask.mean() > 0.5:
        raise ImageError(
            f"The mask {name} fills its image. It may be inverted, or no mask at all. "
            "Save it with zeros for the background."
        )
    return mask
