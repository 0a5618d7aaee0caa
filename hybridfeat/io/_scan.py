"""``Scan``: one examination of one patient."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ._grid import Grid, check_plane
from ._head import head_overlap
from ._slice import Slice
from ._volume import PictureStack, Volume
from ._volume_mask import VolumeMask

# Two heads of the usual size overlap by less than this when they are about 8 mm apart.
_LEAST_OVERLAP = 0.92


@dataclass(frozen=True, repr=False)
class Scan:
    """One examination: named sequences on one grid, an optional mask, and its place in space.

    It is a small reference, and voxels are read when they are needed. The grid is that of the
    first sequence. The other sequences and the mask are resampled to it by their headers.
    ``read_scan`` makes a scan, and ``Slice.scan`` gives the one that a slice belongs to.

    Attributes
    ----------
    sequences : tuple of str
        The names, such as ``("flair", "t2")``. A sequence that is not known is called "image".
    patient : str or None

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> scan = make_phantoms(1, n_slices=8, size=32, modality=["flair", "t2"]).images[0].scan
    >>> scan.sequences, np.asarray(scan.slices()[0]).shape
    (('flair', 't2'), (32, 32, 2))
    """

    sequences: tuple[str, ...]
    volumes: tuple[Volume, ...]  # There is one for each sequence, on its own grid.
    mask_volume: VolumeMask | None = None
    patient: str | None = None
    checked: bool = True  # See ``unchecked``.

    @property
    def grid(self) -> Grid:
        return self.volumes[0].grid

    @property
    def path(self) -> str | None:
        """The first sequence's file or folder, or None for a scan that is in memory."""
        return self.volumes[0].path

    @property
    def name(self) -> str:
        """The scan as messages call it."""
        return self.path or f"the scan of {self.patient or 'an unknown patient'}"

    @property
    def has_spacing(self) -> bool:
        """Whether the size of a voxel is known. For a stack of pictures it is only nominal."""
        return not isinstance(self.volumes[0], PictureStack)

    @property
    def mask(self) -> np.ndarray | None:
        """The lesion as booleans, in the axis order of the first sequence's file; or None."""
        return self.grid.to_stored(self.mask_volume.voxels()).copy() if self.mask_volume else None

    @cached_property
    def aligned(self) -> dict[str, Volume]:
        """Each sequence on the scan's grid."""
        pairs = zip(self.sequences, self.volumes, strict=True)
        return {name: volume.on_grid(self.grid) for name, volume in pairs}

    def to_nifti(self, sequence: str | None = None) -> Any:
        """Give a sequence, by default the first, as a nibabel image on the scan's grid."""
        voxels = self.aligned[sequence or self.sequences[0]].voxels()
        return self.volumes[0].to_nifti(voxels.astype(np.float32))

    def select(self, sequences: Sequence[str]) -> Scan:
        """Give the scan with some of its sequences, on the grid of the first of them."""
        if lacking := [name for name in sequences if name not in self.sequences]:
            raise ValueError(
                f"{self.name} lacks {', '.join(lacking)}. It has {', '.join(self.sequences)}."
            )
        volumes = tuple(self.volumes[self.sequences.index(name)] for name in sequences)
        mask = self.mask_volume and replace(self.mask_volume, grid=volumes[0].grid)
        return replace(self, sequences=tuple(sequences), volumes=volumes, mask_volume=mask)

    def without_mask(self) -> Scan:
        """Give the same scan with no mask."""
        return self if self.mask_volume is None else self._unmasked

    @cached_property
    def _unmasked(self) -> Scan:
        return replace(self, mask_volume=None)

    def slices(self, plane: str = "axial") -> list[Slice]:
        """List the slices, each with all of the sequences and with its mask.

        Axial slices run from the feet to the head, coronal ones from front to back, and sagittal
        ones from right to left, however the file stores them. ``Slice.index`` is the file's own
        number. A scan that is one voxel thick gives its one picture in any plane.
        """
        check_plane(plane)
        plane = self.grid.plane_to_cut(plane)
        if self.volumes[0].acquired_plane not in (None, plane):
            warnings.warn(
                f"{self.name} was acquired as {self.volumes[0].acquired_plane} slices, and is "
                f"recut into {plane} ones, which can look blurred.",
                stacklevel=2,
            )
        self.warn_if_heads_differ()
        return [self.slice_at(i, plane) for i in range(len(self.grid.slice_numbers(plane)))]

    def position_of(self, image: Slice) -> int:
        """Give the place of one of this scan's slices in the list that ``slices`` gives."""
        if image.index is None:
            return next(
                v.files.index(image.source) for v in self.volumes if image.source in v.files
            )
        return self.grid.slice_numbers(image.plane).index(image.index)

    def warn_if_heads_differ(self) -> None:
        """Say so where the headers do not bring the head to one place in all sequences."""
        first, *others = self.aligned.values()
        for name, volume in zip(self.sequences[1:], others, strict=True):
            if volume.files == first.files:  # These are channels, or were drawn together.
                continue
            if (overlap := head_overlap(first.voxels(), volume.voxels())) < _LEAST_OVERLAP:
                warnings.warn(
                    f"The heads in {self.sequences[0]} and {name} of {self.name} do not coincide: "
                    f"they overlap by {overlap:.0%}. Register the sequences to each other, or use "
                    "one of them.",
                    stacklevel=3,
                )

    def slice_at(self, position: int, plane: str) -> Slice:
        """Give one item of the list that ``slices`` gives."""
        number = self.grid.slice_numbers(plane)[position]
        first, *others = (
            _section(volume, plane, number, name) for name, volume in self.aligned.items()
        )
        return replace(
            first,
            others=tuple(others),
            mask_source=Slice(self.mask_volume, number, plane) if self.mask_volume else None,
            scan=self,
            patient=self.patient,
            checked=self.checked,
        )

    def middle_slice(self) -> Slice:
        """Give the axial slice halfway up, which stands for the scan where a picture is needed."""
        plane = self.grid.plane_to_cut("axial")
        return self.slice_at(len(self.grid.slice_numbers(plane)) // 2, plane)

    def __repr__(self) -> str:
        return f"Scan({self.name}; {', '.join(self.sequences)})"


def _section(volume: Volume, plane: str, number: int, sequence: str) -> Slice:
    channel = getattr(volume, "channel", None)
    if isinstance(volume, PictureStack) and plane == "axial":
        return Slice(volume.files[number], channel=channel, sequence=sequence)
    return Slice(volume, number, plane, channel, sequence=sequence)
