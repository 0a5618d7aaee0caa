"""Which statistics of which bands make the columns of each transform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import pywt
import torch
from torch import Tensor

from ..engine import ALGORITHMS, BatchFunction, Extractor, Runtime
from ._bank import Bank, check_sides
from ._contourlet import contourlet_bank, contourlet_multiple
from ._curvelet import curvelet_bank, curvelet_multiple
from ._dwt import dwt_levels
from ._statistics import STATISTICS, moments, statistics

Layout = list[tuple[str, Sequence[str]]]  # each band's name, and the statistics taken of it


def _spectra(images: Tensor) -> Tensor:
    """Give ``rfft2`` of images. A CPU does one at a time, since MKL may round a batch otherwise."""
    if images.device.type != "cpu":
        return torch.fft.rfft2(images)
    return torch.stack([torch.fft.rfft2(image) for image in images])


@dataclass
class _Batch:
    """Images (n, H, W) whose bands' moments are wanted. Transforms share their spectrum."""

    images: Tensor
    grid: int
    compiled: bool
    spectrum: Tensor | None = None

    def moments(self, bands: Tensor) -> Tensor:
        return moments(bands, self.grid, self.compiled)

    def through(self, make: Callable[..., Bank], counts: Sequence[int]) -> list[Tensor]:
        x = self.spectrum = _spectra(self.images) if self.spectrum is None else self.spectrum
        bank = make(tuple(self.images.shape[-2:]), counts, x.dtype, x.device)
        return [self.moments(cone.analyse(x, self.compiled)) for scale in bank for cone in scale]


class Family(Protocol):
    def layout(self, size: int) -> Layout: ...
    def cells(self, batch: _Batch) -> list[Tensor]:
        """Give the moments of the bands in the order of ``layout``, several bands to a tensor."""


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

    def cells(self, batch: _Batch) -> list[Tensor]:
        scales = dwt_levels(batch.images, self.wavelet, self.levels, "periodization")
        return [batch.moments(bands).mT for bands in scales]


@dataclass(frozen=True)
class Curvelets:
    wedges: tuple[int, ...] = (6, 12, 12)

    def layout(self, size: int) -> Layout:
        check_sides((size, size), curvelet_multiple(self.wedges))
        return _directional("curvelet", self.wedges, ["rms"], STATISTICS)

    def cells(self, batch: _Batch) -> list[Tensor]:
        return batch.through(curvelet_bank, self.wedges)


@dataclass(frozen=True)
class Contourlets:
    directions: tuple[int, ...] = (4, 8)

    def layout(self, size: int) -> Layout:
        check_sides((size, size), contourlet_multiple(self.directions))
        return _directional("contourlet", self.directions, ["magnitude", "entropy"], STATISTICS[:3])

    def cells(self, batch: _Batch) -> list[Tensor]:
        return batch.through(contourlet_bank, self.directions)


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
        return f"texture {ALGORITHMS['texture']} {self.families} {self.size} {len(self.columns)}"

    def batch_size(self, device: torch.device) -> int:
        return 16 if device.type == "cpu" else super().batch_size(device)

    def cells(self, images: Tensor, grid: int = 1, compiled: bool = False) -> Tensor:
        """Give the moments of all bands of images (n, 1, H, W): (n, bands, 4, grid, grid)."""
        batch = _Batch(images[:, 0], grid, compiled)
        return torch.cat([cells for family in self.families for cells in family.cells(batch)], 1)

    def features(self, cells: Tensor, weights: Tensor | None = None) -> Tensor:
        return statistics(cells, weights).flatten(1)[:, list(self.columns.values())]

    def build(self, runtime: Runtime) -> BatchFunction:
        return lambda images: self.features(self.cells(images, 1, runtime.tuned))
