"""Size limits, and errors that name the file."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

MAX_PIXELS = 8192 * 8192
MAX_VOXELS = 512 * 1024 * 1024


class ImageError(OSError, ValueError):
    """An image cannot be read or used. The message names it."""


def check_size(shape: Sequence[int], name: str, *, volume: bool = False) -> None:
    """Refuse a picture or a volume whose header gives a shape past the limit."""
    limit, unit = (
        (MAX_VOXELS, "voxels per volume") if volume else (MAX_PIXELS, "pixels per picture")
    )
    if math.prod(map(int, shape)) > limit:
        size = " x ".join(map(str, shape))
        raise ImageError(f"{name} is too large: {size} is past the limit of {limit:,} {unit}.")


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn whatever a reader library raises into an error that names the file."""
    if os.stat(path).st_size == 0 and os.path.isfile(path):
        raise ImageError(f"Cannot read {path}: the file is empty. Replace or remove it.")
    try:
        yield
    except ImageError, MemoryError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        if cause.startswith(("Reason:", "ITK ERROR")):  # ITK gives a stale errno, or an address
            cause = "it is truncated, damaged, or in a variant that ITK does not decode"
        raise ImageError(f"Cannot read {path}: {cause}. Replace or remove the file.") from error


def first_few(items: Sequence[Any], most: int = 5) -> str:
    """List the first few items, for a message: ``a, b and 3 more``."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
