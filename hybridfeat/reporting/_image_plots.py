"""Plots of one image: its heat map, and its sub-bands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import resize
from ..io import as_slices
from ..texture import contourlet, curvelet, dwt
from ._heat_maps import first_sequence, overlay
from ._plots import prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRANSFORMS: dict[str, Any] = {"dwt": dwt, "curvelet": curvelet, "contourlet": contourlet}


def plot_heat_map(image: Any, heat: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Plot one of ``locate``'s heat maps over its image, and the outline of the image's mask."""
    (image,) = as_slices([image])
    ax = prepare_axes(ax)
    ax.imshow(overlay(first_sequence(image), heat))
    if (mask := image.mask) is not None and mask.any():
        ax.contour(mask, [0.5], colors="cyan", linewidths=0.8)
    ax.set_axis_off()
    return ax


def plot_subbands(image: Any, *, transform: str = "curvelet", ax: Axes | None = None) -> Axes:
    """Plot the magnitudes of an image's "dwt", "curvelet" or "contourlet" bands, by scale."""
    if transform not in _TRANSFORMS:
        raise ValueError(f"transform={transform!r} is not one of {', '.join(_TRANSFORMS)}.")
    scales = _TRANSFORMS[transform](resize(first_sequence(as_slices([image])[0]), 224)[0, 0])
    width = max(map(len, scales))
    ax = prepare_axes(ax, title=f"Sub-bands: {transform}", xlabel="Direction")
    for row, bands in enumerate(scales):
        top = max(float(band.abs().quantile(0.995)) for band in bands)
        for column, band in enumerate(bands):
            ax.imshow(
                band.abs().numpy(),
                "gray",
                vmin=0,
                vmax=top,
                extent=(column - 0.48, column + 0.48, row + 0.48, row - 0.48),
            )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(len(scales) - 0.5, -0.5), xticks=range(width))
    ax.set_yticks(range(len(scales)), ["low", *(f"s{i}" for i in range(1, len(scales)))])
    return ax
