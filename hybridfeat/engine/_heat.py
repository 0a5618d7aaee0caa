"""Scores on a grid become heat maps over the images."""

import statistics
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ..io import Slice, as_slices, cut, turn
from ._job import resize


class Locator(ABC):
    """An estimator that can show where in an image it finds something."""

    @abstractmethod
    def heat_grids(self, X: Any) -> list[tuple[np.ndarray, Slice]]:
        """Give each image's coarse map in [0, 1], and the slice that it covers exactly."""

    def locate(self, X: Any) -> np.ndarray:
        """Give heat maps (n, H, W) in [0, 1], each over its whole image.

        Where the images differ in size, every map is stretched to the most common one.
        ``hybridfeat.locate`` keeps each image's own size, and takes any pipeline.
        """
        slices = as_slices(X)
        pairs = zip(self.heat_grids(slices), slices, strict=True)
        maps = [lay_over(grid, seen, image) for (grid, seen), image in pairs]
        shape = statistics.mode(heat.shape for heat in maps)
        stack = np.empty((len(maps), *shape), np.float32)
        while maps:  # Each map is let go as it is copied, so that large ones are not held twice.
            heat = maps.pop()
            stack[len(maps)] = _resized(heat, shape)
        return stack


def lay_over(grid: np.ndarray, seen: Slice, image: Slice) -> np.ndarray:
    """Give a grid that covers ``seen`` as a map in the shape of ``image``.

    The two show one picture, but may be cropped and turned differently. What lies outside the
    head's square of a cropped ``seen`` is zero.
    """
    whole = image.whole()
    grid = turn(grid, seen.view if seen.view >= 4 else -seen.view % 4)
    if not seen.crop:
        return image.frame(_resized(grid, whole.shape), whole)
    seen_whole = whole if seen.source is image.source else seen.whole()
    top, left, side = seen.head_box(seen_whole)
    square = _resized(grid, (side, side))
    if image.crop:
        return turn(square, image.view)
    return turn(_resized(cut(square, -top, -left, seen_whole.shape), whole.shape), image.view)


def _resized(heat: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize(heat, shape)[0, 0].numpy().clip(0, 1)
