"""``X``, in any of its forms, becomes a list of ``Slice``."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from ._pictures import pil_pixels
from ._pixels import check_picture
from ._scan import Scan
from ._slice import Slice


def object_array(slices: Iterable[Slice | Scan]) -> np.ndarray:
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
    return isinstance(first, Slice | Scan | Image.Image) or np.ndim(first) >= 2


def images_in(X: Any) -> list[Any] | None:
    """Give the images of ``X``, or of the first image column of a wider table; or None."""
    if not (hasattr(X, "shape") or isinstance(X, list | tuple)):
        return as_rows(X)
    if len(getattr(X, "shape", ())) == 2 and X.shape[1] > 1:
        if not hasattr(X, "iloc") and getattr(X, "dtype", None) != np.dtype(object):
            return None
        columns = (getattr(X, "iloc", X)[:, i] for i in range(X.shape[1]))
        texts = [column for column in columns if column.dtype.kind in "OU"]
        # A data set's frame has the paths of its scans before the scans themselves.
        texts.sort(key=lambda column: not isinstance(next(iter(column), None), Slice | Scan))
        return next((as_rows(column) for column in texts if is_images(column)), None)
    return as_rows(X) if is_images(X) else None


def as_slices(X: Any) -> list[Slice]:
    """Check ``X`` and give a ``Slice`` for each of its images. No file is read."""
    rows = as_rows(X)
    if any(isinstance(row, Scan) for row in rows):
        raise ValueError(
            "X holds whole scans, but this estimator takes slices. Pass scan.slices(), or use "
            "predict_table or locate, which take scans too."
        )
    return rows


def as_rows(X: Any) -> list[Any]:
    """Check ``X`` and give a ``Slice`` or a ``Scan`` for each of its rows."""
    if isinstance(X, str | os.PathLike | Slice | Scan | Image.Image):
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
    rows = [_as_row(item, number) for number, item in enumerate(X)]
    if not rows:
        raise ValueError("X holds no images; at least one is needed.")
    return rows


def as_picture(image: Slice | Scan) -> Slice:
    """Give a slice itself, or the middle slice of a scan."""
    return image.middle_slice() if isinstance(image, Scan) else image


def _as_row(item: Any, number: int) -> Slice | Scan:
    if isinstance(item, Slice | Scan):
        return item
    if isinstance(item, str | os.PathLike):
        return Slice(item)
    pixels = pil_pixels(item) if isinstance(item, Image.Image) else np.asarray(item)
    check_picture(pixels, f"Image {number} of X")
    if not isinstance(item, Image.Image) and _has_three_distinct_channels(pixels):
        warnings.warn(
            "X has arrays whose three channels differ. They are taken as colours, and mixed to "
            'grey. If they are sequences, name them: Slice({"flair": a[..., 0], "t2": a[..., 1]}).',
            stacklevel=1,
        )
    return Slice(pixels, _row=number)


def _has_three_distinct_channels(pixels: np.ndarray) -> bool:
    if pixels.shape[2:] != (3,):
        return False
    sample = pixels[::4, ::4].astype(float)
    return bool(np.nanmean(np.ptp(sample, axis=2)) > 0.1 * np.nanstd(sample))


def unchecked(X: Any) -> Any:
    """Mark images so that a model takes them whatever their sequence and plane.

    A fitted model refuses an image that is known to be of another sequence or plane than it was
    trained on. Use this to try such images on purpose. Their sequences are taken in the order
    that they have, and there must be as many as the model saw.

    Returns a ``Scan`` for a scan, and otherwise a 1-D array with an item for each row of ``X``.

    >>> model.predict(unchecked(read_volume("t2.nii.gz")))  # doctest: +SKIP
    """
    if isinstance(X, Scan):
        return replace(X, checked=False)
    return object_array(replace(row, checked=False) for row in as_rows(X))


def rows_by_scan(images: Iterable[Slice]) -> dict[Scan | None, list[int]]:
    """Sort the rows by their scans, in order of appearance. Lone pictures are under None."""
    rows: dict[Scan | None, list[int]] = {}
    for row, image in enumerate(images):
        rows.setdefault(image.scan, []).append(row)
    return rows


def patients_of(images: Iterable[Slice | Scan]) -> np.ndarray | None:
    """Give an id for each image's patient, or None if no image knows whose it is.

    An image with no patient goes with its scan, or else stands alone.
    """
    owners = [image.patient or getattr(image, "scan", None) for image in images]
    if all(owner is None for owner in owners):
        return None
    stand_ins: dict[Any, str] = {}
    return np.array(
        [
            owner
            if isinstance(owner, str)
            else stand_ins.setdefault(owner.volumes if owner else row, f"unknown {row}")
            for row, owner in enumerate(owners)
        ]
    )
