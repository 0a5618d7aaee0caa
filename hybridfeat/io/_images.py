"""``X``, in any of its forms, becomes a list of ``Slice``."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image

from ._pictures import pil_pixels
from ._pixels import check_picture
from ._slice import Slice


def object_array(slices: Iterable[Slice]) -> np.ndarray:
    """Make a 1-D array of slices. ``np.array`` would decode them."""
    return np.fromiter(slices, object)


def is_images(X: Any) -> bool:
    """Tell images from a table of numbers or categories."""
    if hasattr(X, "toarray") or len(X) == 0:
        return False
    if hasattr(X, "iloc"):
        X = X.iloc[:1].to_numpy()
    first = X[0]
    if isinstance(first, np.ndarray) and first.shape == (1,):
        first = first[0]
    if isinstance(first, str | os.PathLike):
        return os.path.isfile(os.path.expanduser(first))
    return isinstance(first, Slice | Image.Image) or np.ndim(first) >= 2


def as_slices(X: Any) -> list[Slice]:
    """Check ``X`` and give a ``Slice`` for each of its images. No file is read."""
    if isinstance(X, str | os.PathLike | Slice | Image.Image):
        raise ValueError(f"X must be a list of images, got one {type(X).__name__}. Pass [X].")
    if hasattr(X, "toarray"):
        raise TypeError("X must be images; sparse input is not supported.")
    if hasattr(X, "images"):
        raise TypeError("X must be images, not a whole data set. Pass its .images.")
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.dtype.kind not in "OU" and X.ndim < 3:
            raise ValueError(
                f"X is a flat array of shape {X.shape}, not images. Reshape it to (n, H, W) with "
                "X.reshape(len(X), H, W), or pass [X] if it is one image."
            )
        if X.ndim == 2:
            if X.shape[1] != 1:
                raise ValueError(f"X has {X.shape[1]} columns. Select the one that holds images.")
            X = X[:, 0]
    if not isinstance(X, Iterable):
        raise TypeError(f"X must be a list or an array of images, got {type(X).__name__}.")
    slices = [_as_slice(item, position) for position, item in enumerate(X)]
    if not slices:
        raise ValueError("X holds no images; at least one is needed.")
    return slices


def _as_slice(item: Any, position: int) -> Slice:
    if isinstance(item, Slice):
        return item
    if isinstance(item, str | os.PathLike):
        return Slice(item)
    pixels = pil_pixels(item) if isinstance(item, Image.Image) else np.asarray(item)
    check_picture(pixels, f"Image {position} of X")
    return Slice(pixels, _position=position)
