"""Scores on a grid become a heat map over the image."""

from dataclasses import replace

import numpy as np

from .._engine.job import resize
from ..io import Slice
from ..io._head import cut, head_box
from ..io._slice import turn


def heat_map(grid: np.ndarray, image: Slice, cropped: bool) -> np.ndarray:
    """Lay a grid over an image. If it covers the head's square alone, the rest is zero."""
    if image.crop or not cropped:
        return resize(grid, np.asarray(image).shape)[0, 0].numpy()
    whole = np.asarray(replace(image, view=0))
    top, left, side = head_box(whole)
    undone = turn(grid, image.view if image.view >= 4 else -image.view % 4)
    canvas = cut(resize(undone, side)[0, 0].numpy(), (-top, -left, max(whole.shape)))
    return turn(canvas[: whole.shape[0], : whole.shape[1]], image.view)
