"""The region of a scan: its given mask, the lesion that a model finds, or the whole head."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from ..engine import SETTINGS, Cache
from ..io import Scan, Slice, head_region, object_array, sections, unchecked
from ..lesion import LesionFeatures

_MOST_SCANS = 32  # The finder learns from at most this many, since the network sees each slice.
_LEAST_PIECE = 0.25  # A piece that is smaller than this share of the largest is dropped.
_LEAST_VOLUME = 1000.0  # This is in cubic millimetres.


@dataclass(frozen=True)
class Region:
    """Upright booleans that are read when they are needed, and their name in the cache."""

    key: str
    read: Callable[[], np.ndarray]

    @classmethod
    def given(cls, scan: Scan) -> Self:
        assert scan.mask_volume is not None
        return cls(scan.mask_volume.digest(), scan.mask_volume.voxels)

    @classmethod
    def found(cls, voxels: np.ndarray) -> Self:
        return cls(hashlib.sha256(np.packbits(voxels).data).hexdigest(), lambda: voxels)

    @classmethod
    def head(cls, scan: Scan, sequence: str) -> Self:
        def read() -> np.ndarray:
            head = head_region(scan.aligned[sequence].voxels())
            return head if head.any() else ~head

        return cls(f"the head in {sequence}", read)


def has_lesion_mask(scan: Scan, cache: Cache) -> bool:
    """Tell whether a scan has a mask with something drawn in it."""
    if scan.mask_volume is None:
        return False
    key = hashlib.sha256(f"drawn {scan.mask_volume.digest()}".encode()).hexdigest()[:40]
    if (is_drawn := cache.get(key)) is None:
        cache.put(key, is_drawn := np.array([scan.mask_volume.voxels().any()]))
    return bool(is_drawn[0])


@dataclass
class RegionFinder:
    """Learns from the training masks to find a lesion, in one sequence of a scan.

    That takes far longer than the rest of a fit, and is not needed while every scan has a mask.
    So it keeps the training ``scans``, and learns when it is first asked.
    """

    plane: str
    sequences: tuple[str, ...]
    scans: list[Scan]
    models: dict[str, LesionFeatures] = field(default_factory=dict)

    def find(
        self, scan: Scan, names: dict[str, str], untrained: Callable[[], LesionFeatures]
    ) -> np.ndarray:
        """Outline the lesion. ``names`` gives the scan's own name for each trained sequence."""
        known = self._sequences()
        if (name := next((name for name in known if name in names), None)) is None:
            raise ValueError(
                f"{scan.name} has no mask, and the model finds lesions only in "
                f"{' or '.join(known)}. Give the scan that sequence, or a mask."
            )
        slices = _slices(scan.without_mask(), names[name], self.plane)
        maps = torch.from_numpy(self._model(name, untrained).locate(unchecked(slices)))
        chance = np.zeros(scan.grid.upright.shape, np.float32)
        stack = sections(chance, slices[0].plane)
        stack[:] = F.adaptive_avg_pool2d(maps, stack.shape[1:]).numpy()
        return outline(chance, abs(np.linalg.det(scan.grid.affine)))

    def finish(self, untrained: Callable[[], LesionFeatures]) -> None:
        """Learn enough sequences to serve any scan like the training ones, and let go of those."""
        known = self._sequences()
        for scan in self.scans:
            self._model(next(name for name in known if name in scan.sequences), untrained)
        self.models = {name: self.models[name] for name in known if name in self.models}
        self.scans = []

    def _sequences(self) -> list[str]:
        """List the sequences to search in, best first. Those that most scans have come first."""
        if not self.scans:
            return list(self.models)
        names = filter(self._having, self.sequences)
        return sorted(names, key=lambda name: 2 * len(self._having(name)) < len(self.scans))

    def _having(self, name: str) -> list[Scan]:
        return [scan for scan in self.scans if name in scan.sequences]

    def _model(self, name: str, untrained: Callable[[], LesionFeatures]) -> LesionFeatures:
        if name not in self.models:
            scans = self._having(name)
            spread = np.linspace(0, len(scans) - 1, min(len(scans), _MOST_SCANS)).astype(int)
            self.models[name] = _train(untrained(), [scans[i] for i in spread], name, self.plane)
        settings = {setting: getattr(untrained(), setting) for setting in SETTINGS}
        return self.models[name].set_params(**settings)


def _slices(scan: Scan, sequence: str, plane: str) -> list[Slice]:
    plane = scan.grid.plane_to_cut(plane)
    positions = range(len(scan.grid.slice_numbers(plane)))
    return [scan.slice_at(position, plane).select([sequence]) for position in positions]


def _train(model: LesionFeatures, scans: list[Scan], sequence: str, plane: str) -> LesionFeatures:
    """Fit on the masks alone. A slice's label is whether its mask has lesion, not the scan's."""
    slices, areas = [], []
    for scan in scans:
        slices += _slices(scan, sequence, plane)
        areas += sections(Region.given(scan).read(), slices[-1].plane).sum((1, 2)).tolist()
    shows_lesion = np.array(areas) > 0
    if shows_lesion.all():  # Two classes are needed, so the larger lesions make one.
        shows_lesion[np.argsort(areas)[: len(areas) // 2]] = False
    return model.fit(object_array(slices), shows_lesion)


def outline(chance: np.ndarray, voxel_volume: float) -> np.ndarray:
    """Give the main pieces of a map's part above one half, or else of its likeliest millilitre.

    So a healthy scan has a region too, and a small one.
    """
    fewest = int(np.clip(_LEAST_VOLUME / voxel_volume, 1, chance.size))
    if (region := chance > 0.5).sum() < fewest:
        region.flat[np.argpartition(chance.ravel(), -fewest)[-fewest:]] = True
    pieces, _ = ndimage.label(region, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[region])
    return (sizes >= _LEAST_PIECE * sizes.max())[pieces]
