"""Which statistics of which bands make the columns of each transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import pywt
import torch
from torch import Tensor

from .._engine.device import BatchFunction
from .._engine.job import Extractor
from ._bank import check_sides
from ._contourlet import contourlet, contourlet_multiple
from ._curvelet import curvelet, curvelet_multiple
from ._dwt import dwt
from ._statistics import STATISTICS, moments, statistics

Layout = list[tuple[str, Sequence[str]]]  # each band's name, and the statistics taken of it


class Family(Protocol):
    def layout(self, size: int) -> Layout: ...
    def transform(self, images: Tensor) -> list[list[Tensor]]: ...


def _directional(
    name: str, counts: Sequence[int], low: Sequence[str], rest: Sequence[str]
) -> Layout:
    bands = [f"{name}_s{s}_d{d}" for s, count in enumerate(counts, 1) for d in range(count)]
    return [(f"{name}_low", low), *((band, rest) for band in bands)]


@dataclass(frozen=True)
class Wavelets:
    wavelet: str = "db4"
    levels: int = 3

    def layout(self, size: int) -> Layout:
        if self.wavelet not in pywt.wavelist(kind="discrete"):
            raise ValueError(f'wavelet={self.wavelet!r} is not in pywt.wavelist(kind="discrete").')
        if 2**self.levels > size:
            raise ValueError(f"levels={self.levels} is too many for image_size={size}.")
        details = [f"dwt_s{s + 1}_{d}" for s in range(self.levels) for d in "hvd"]
        return [(band, STATISTICS) for band in ("dwt_low", *details)]

    def transform(self, images: Tensor) -> list[list[Tensor]]:
        return dwt(images, wavelet=self.wavelet, levels=self.levels)


@dataclass(frozen=True)
class Curvelets:
    wedges: tuple[int, ...] = (6, 12, 12)

    def layout(self, size: int) -> Layout:
        check_sides((size, size), curvelet_multiple(self.wedges))
        return _directional("curvelet", self.wedges, ["rms"], STATISTICS)

    def transform(self, images: Tensor) -> list[list[Tensor]]:
        return curvelet(images, wedges=self.wedges)


@dataclass(frozen=True)
class Contourlets:
    directions: tuple[int, ...] = (4, 8)

    def layout(self, size: int) -> Layout:
        check_sides((size, size), contourlet_multiple(self.directions))
        return _directional("contourlet", self.directions, ["magnitude", "entropy"], STATISTICS[:3])

    def transform(self, images: Tensor) -> list[list[Tensor]]:
        return contourlet(images, directions=self.directions)


ALL_FAMILIES = (Contourlets(), Curvelets(), Wavelets())


@dataclass(frozen=True)
class Texture(Extractor):
    """The columns of several transforms. They are computed in float32 at any ``precision``."""

    families: tuple[Family, ...]
    size: int

    @cached_property
    def columns(self) -> dict[str, int]:
        """Each column's name, and its place among all statistics of all bands."""
        bands = [band for family in self.families for band in family.layout(self.size)]
        return {
            f"{band}_{name}": len(STATISTICS) * number + STATISTICS.index(name)
            for number, (band, names) in enumerate(bands)
            for name in names
        }

    def identity(self) -> str:
        return f"texture 1 {self.families} {self.size} {len(self.columns)}"

    def cells(self, images: Tensor, grid: int = 1) -> Tensor:
        """Give the moments of all bands of images (n, 1, H, W): (n, bands, 4, grid, grid)."""
        scales = (scale for family in self.families for scale in family.transform(images[:, 0]))
        return torch.stack([moments(band, grid) for scale in scales for band in scale], 1)

    def features(self, cells: Tensor, weights: Tensor | None = None) -> Tensor:
        return statistics(cells, weights).flatten(1)[:, list(self.columns.values())]

    def build(self, device: torch.device, precision: str) -> BatchFunction:
        return lambda images: self.features(self.cells(images))
