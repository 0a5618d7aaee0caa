"""Measure scans in their regions, block by block, through the cache."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..engine import ALGORITHMS, Cache, Job, extract
from ..io import Scan, sections
from ._anatomy import Anatomy
from ._intensity import intensity
from ._pooled import choose_slices, network_inputs, pool_maps, texture
from ._regions import Region
from ._sequences import genuine_voxels, match_sequences
from ._shape import shape

BLOCKS = ("deep", "texture", "intensity", "shape")


@dataclass
class Measurement:
    """The features of one scan. No voxel is read while the cache has them.

    Each block is a vector. Apart from shape, it has each of ``sequences`` in turn, and NaN for
    one that the scan lacks. The block "present" has a 0 for such a sequence.
    """

    scan: Scan
    region: Region
    sequences: tuple[str, ...]
    plane: str
    n_slices: int
    cache: Cache
    blocks: dict[str, np.ndarray] = field(default_factory=dict)

    def add_handcrafted(self, blocks: Sequence[str]) -> None:
        """Measure those of texture, intensity and shape that are among ``blocks``."""
        self._add("present", "", lambda: np.isin(self.sequences, list(self._voxels)))
        if "texture" in blocks:
            self._add("texture", str(ALGORITHMS["texture"]), self._texture)
        if "intensity" in blocks:
            self._add("intensity", "", self._intensity)
        if "shape" in blocks:
            self._add("shape", "", lambda: shape(self._anatomy))

    def add_deep(self, job: Job, n_jobs: int | None) -> None:
        """Pool the maps that ``job`` gives."""
        self._add("deep", job.key, lambda: self._deep(job, n_jobs))

    def _add(self, block: str, version: str, compute: Callable[[], np.ndarray]) -> None:
        key = hashlib.sha256(f"{block} {version} {self._identity}".encode()).hexdigest()[:40]
        if (values := self.cache.get(key)) is None:
            self.cache.put(key, values := compute().astype(np.float32))
        self.blocks[block] = values

    @cached_property
    def _identity(self) -> str:
        volumes = {name: self.scan.aligned[own].digest() for name, own in self._names.items()}
        return f"{self.sequences} {volumes} {self.region.key} {self.plane} {self.n_slices}"

    @cached_property
    def _names(self) -> dict[str, str]:
        return match_sequences(self.scan, self.sequences)

    @cached_property
    def _voxels(self) -> dict[str, np.ndarray]:
        self.scan.select(list(self._names.values())).warn_if_heads_differ()
        return genuine_voxels(self.scan, self._names)

    @cached_property
    def _anatomy(self) -> Anatomy:
        first = next(iter(self._voxels.values()))
        return Anatomy(self.scan.grid.upright, first, self.region.read())

    @cached_property
    def _chosen(self) -> list[int]:
        return choose_slices(self._anatomy.region, self.plane, self.n_slices)

    def _by_sequence(self, found: dict[str, np.ndarray]) -> np.ndarray:
        missing = np.full(len(next(iter(found.values()))), np.nan)
        return np.concatenate([found.get(name, missing) for name in self.sequences])

    def _intensity(self) -> np.ndarray:
        return self._by_sequence({s: intensity(v, self._anatomy) for s, v in self._voxels.items()})

    def _texture(self) -> np.ndarray:
        where = self._anatomy, self.plane, self._chosen
        return self._by_sequence({s: texture(v, *where) for s, v in self._voxels.items()})

    def _deep(self, job: Job, n_jobs: int | None) -> np.ndarray:
        images = {
            name: network_inputs(self.scan, self._names[name], self.plane, self._chosen)
            for name in self._voxels
        }
        (maps,) = extract([image for own in images.values() for image in own], [job], n_jobs=n_jobs)
        drawn = sections(self._anatomy.region, self.plane)[self._chosen]
        pairs = zip(images.items(), np.split(maps, len(images)), strict=True)
        return self._by_sequence(
            {name: pool_maps(own_maps, own, drawn) for (name, own), own_maps in pairs}
        )
