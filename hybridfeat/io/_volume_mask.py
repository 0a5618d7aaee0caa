"""A mask that is a volume is placed on the grid of its scan."""

from dataclasses import dataclass

import numpy as np

from ._errors import ImageError
from ._grid import Grid
from ._masks import check_not_filled, drawn_region
from ._volume import Volume, resample
from ._volume_files import VolumeFile


@dataclass(frozen=True)
class VolumeMask(Volume):
    """The region that is drawn in a volume, as booleans on the grid of an image."""

    drawing: Volume
    grid: Grid
    ignored_label: int | None = None  # This label marks something other than lesion.

    def __post_init__(self) -> None:
        ours, drawn = self.grid, self.drawing.grid
        if ours.upright.shape == drawn.upright.shape:
            # Stored another way round, only its place can show that its header is no mere default.
            near = np.linalg.norm(ours.centre - drawn.centre) < 2 * np.linalg.norm(ours.spacing)
            placed = near or _same_directions(ours, drawn)
        else:
            placed = ours.contains(drawn.centre)
        if not placed:
            raise ImageError(
                f"The mask {self.drawing.path} does not lie on its volume in space. Save the mask "
                "on the volume's grid, with the volume's affine."
            )

    @property
    def files(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.drawing.files

    def digest(self) -> str:
        return f"mask {self.drawing.digest()} without {self.ignored_label} on {self.grid}"

    def _read(self) -> np.ndarray:
        region = np.logical_or.reduce([self._region(layer) for layer in self._layers()])
        if not self._has_lost_its_origin():
            region = resample(region, self.drawing.grid, self.grid)
        return check_not_filled(region, str(self.drawing.path)) if 1 not in region.shape else region

    def _layers(self) -> list[Volume]:
        """3D Slicer stores segments that overlap as the channels of a 4-D file."""
        if isinstance(file := self.drawing, VolumeFile):
            return [file.in_channel(channel) for channel in range(file.n_channels)]
        return [self.drawing]

    def _region(self, layer: Volume) -> np.ndarray:
        values = layer._read()  # The labels themselves are not worth a place in the cache.
        return drawn_region(values) & (self.ignored_label is None or values != self.ignored_label)

    def _has_lost_its_origin(self) -> bool:
        """Tell whether the mask has the image's voxels, under an origin that cannot be meant."""
        ours, drawn = self.grid, self.drawing.grid
        if ours.upright.shape != drawn.upright.shape or not _same_directions(ours, drawn):
            return False
        extent = ours.spacing * ours.shape
        far = np.linalg.norm(ours.centre - drawn.centre) > np.median(extent) / 4
        return bool(far or not drawn.affine[:3, 3].any())


def _same_directions(first: Grid, second: Grid) -> bool:
    a, b = (grid.affine[:3, :3] / grid.spacing for grid in (first, second))
    return np.allclose(a, b, atol=0.1)
