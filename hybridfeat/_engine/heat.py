"""Scores on a grid become heat maps over the images."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..io import Slice
from ..io._head import cut, head_box
from ..io._slice import turn
from .job import resize


def heat_maps(
    grids: Mapping[int, np.ndarray], slices: Sequence[Slice], cropped: bool
) -> np.ndarray:
    """Lay each row's grid over its image, and stretch all to the most common size."""
    maps = [heat_map(grids[row], image, cropped) for row, image in enumerate(slices)]
    shape = statistics.mode(heat.shape for heat in maps)
    return np.stack([resize(heat, shape)[0, 0].numpy().clip(0, 1) for heat in maps])


def heat_map(grid: np.ndarray, image: Slice, cropped: bool) -> np.ndarray:
    """Lay a grid over an image. If it covers the head's square alone, the rest is zero."""
    if image.crop or not cropped:
        return resize(grid, np.asarray(image).shape)[0, 0].numpy()
    whole = np.asarray(replace(image, view=0))
    top, left, side = head_box(whole)
    undone = turn(grid, image.view if image.view >= 4 else -image.view % 4)
    canvas = cut(resize(undone, side)[0, 0].numpy(), (-top, -left, max(whole.shape)))
    return turn(canvas[: whole.shape[0], : whole.shape[1]], image.view)
