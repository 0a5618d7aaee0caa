"""Stored values become grey levels in [0, 1]."""

import numpy as np

from ._errors import ImageError, check_size

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# How far beyond the bulk of the values, in units of its range, a pixel counts as hot. The odd
# figure keeps whole numbers off the fence itself, where rounding would decide.
_FENCE = 0.4987


def check_picture(pixels: np.ndarray, name: str) -> None:
    """Refuse an array that is not one grey or colour picture."""
    colour = pixels.ndim == 3 and pixels.shape[2] <= 4
    if not (pixels.ndim == 2 or colour) or pixels.size == 0:
        raise ImageError(
            f"{name} has the shape {pixels.shape}; an image is (H, W), or (H, W, C) with 1 to 4 "
            "channels last. Move the channels to the last axis, or pass the slices one by one."
        )
    if pixels.dtype.kind not in "buif":
        raise ImageError(f"{name} holds {pixels.dtype} values; pixels must be real numbers.")
    check_size(pixels.shape[:2], name)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Give the luma of a colour picture. Alpha is dropped."""
    if pixels.ndim == 2:
        return pixels
    first = pixels[..., 0]
    if pixels.shape[2] < 3 or ((first == pixels[..., 1]) & (first == pixels[..., 2])).all():
        return first
    return np.einsum("hwc,c->hw", pixels[..., :3], _LUMA)


def normalise(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scale a grey image to [0, 1] by its own range, clipping a few outlying pixels.

    An image with no outliers is scaled from its minimum to its maximum. Applying the function
    twice changes nothing.
    """
    values = pixels.astype(np.result_type(pixels.dtype, np.float32), order="C")
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ImageError(f"{name} has NaN or infinite pixels. Replace them (numpy.nan_to_num).")
    if low == high:
        return np.zeros(values.shape, np.float32)
    flat = values.ravel()
    few = max(flat.size // 1000, min(16, flat.size // 100))
    # An end of the range can be an outlier only if its outer quarter is almost empty.
    quarter = high / 4 - low / 4
    if min(np.count_nonzero(flat < low + quarter), np.count_nonzero(flat > high - quarter)) <= few:
        low, high = _range_without_outliers(np.sort(flat), few)
        np.clip(values, low, high, out=values)
    values -= low
    values /= high - low
    return values.astype(np.float32, copy=False)


def _range_without_outliers(ordered: np.ndarray, few: int) -> tuple[np.floating, np.floating]:
    low, high = ordered[few], ordered[-1 - few]
    if low == high:
        return ordered[0], ordered[-1]
    reach = _FENCE * (high - low)
    inside = ordered[
        ordered.searchsorted(low - reach) : ordered.searchsorted(high + reach, "right")
    ]
    return inside[0], inside[-1]
