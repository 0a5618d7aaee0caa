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


def check_channel(channel: int | None, n_channels: int, name: str) -> None:
    """Refuse a missing or impossible choice among an image's channels."""
    if (channel is None and n_channels > 1) or not 0 <= (channel or 0) < n_channels:
        raise ImageError(
            f"{name} has {n_channels} channel(s), so modality must be the number of one, "
            f"from 0 to {n_channels - 1}."
        )


def pick_channel(pixels: np.ndarray, channel: int | None, name: str) -> np.ndarray:
    """Give one channel of a picture or, with no channel named, its grey levels."""
    check_picture(pixels, name)
    if channel is None:
        _check_is_colour(pixels, name)
        return to_grey(pixels)
    pixels = np.atleast_3d(pixels)
    check_channel(channel, pixels.shape[2], name)
    return pixels[..., channel]


def _check_is_colour(pixels: np.ndarray, name: str) -> None:
    """Refuse channels that must be sequences, because the last is an image and not an alpha."""
    if pixels.shape[2:] in ((2,), (4,)):
        last = fill_gaps(pixels[..., -1])
        shaded = np.count_nonzero((last > last.min()) & (last < last.max()))
        if shaded > np.count_nonzero(last == last.max()):
            raise ImageError(
                f"{name} has {pixels.shape[2]} channels that are not a colour picture. If they "
                'are sequences, name them: Slice({"flair": a[..., 0], "t2": a[..., 1]}) for an '
                "array, or modality=[0, 1] for files."
            )


def fill_gaps(values: np.ndarray) -> np.ndarray:
    """Turn NaN, which SPM and others write outside the brain, into the darkest background."""
    if values.dtype.kind != "f" or not (gaps := np.isnan(values)).any():
        return values
    return np.where(gaps, values.min(initial=0, where=np.isfinite(values)), values)


def normalise(pixels: np.ndarray, name: str) -> np.ndarray:
    """Scale a grey image to [0, 1] by its own range, clipping a few outlying pixels.

    An image with no outliers is scaled from its minimum to its maximum. Applying the function
    twice changes nothing.
    """
    values = fill_gaps(pixels).astype(np.result_type(pixels.dtype, np.float32), order="C")
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise ImageError(f"{name} has infinite pixels. Replace them with finite values.")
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
