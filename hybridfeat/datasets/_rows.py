"""One file or series becomes rows, whichever layout listed it."""

import re
import warnings
from dataclasses import dataclass

from ..io import Slice
from ..io._dicom import Series
from ..io._errors import ImageError
from ..io._files import kind_of, stem_of
from ..io._slice import volume_slices
from ..io._volumes import Files, read_header
from ._dataset import Row
from ._names import NORMAL, TUMOR, some

_SEQUENCES = {"t1ce": "t1c", "t1gd": "t1c", "t2f": "flair", "t2w": "t2", "t1n": "t1"}


def sequence_name(name: str) -> str:
    """Give "flair", "t2", "t1c" or "t1" for the names that BraTS has used for them."""
    return _SEQUENCES.get(name.lower(), name.lower())


def owner_and_sequence(path: str) -> tuple[str, str]:
    """Split a name such as ``p1_flair.nii``. Either part may be empty."""
    stem = stem_of(path)
    found = re.search(r"(?i)(?:^|[_-])(flair|t[12][a-z]{0,2})$", stem)
    return (stem[: found.start()], sequence_name(found[1])) if found else (stem, "")


class UnnamedModality(ValueError):
    """A sequence was asked for by name, of data that names none."""


@dataclass(frozen=True)
class Reader:
    """The choices of one ``load_dataset`` call."""

    modality: str | int | None
    plane: str
    min_tumor_area: int
    labels: bool = True

    def channel(self) -> int | None:
        """Give the modality as a channel number, for data that does not name its sequences."""
        if self.modality is None or str(self.modality).isdecimal():
            return None if self.modality is None else int(self.modality)
        raise UnnamedModality(
            f"modality={self.modality!r} cannot be found: this data does not name its sequences. "
            "Leave it out, or give the number of a channel (from 0) of its 4-D or colour files."
        )

    def slices(self, files: Files, mask: str | None, channel: int | None) -> list[Slice]:
        """List the images of a picture, a volume or a series, each with its mask."""
        kind = kind_of(files[0])
        if kind in ("picture", "mat", None):
            mask = mask or (files[0] if kind == "mat" else None)
            return [Slice(files[0], channel=channel, mask_source=Slice(mask) if mask else None)]
        images = volume_slices(files, self.plane, channel)
        if mask is None:
            return images
        if len(images) == 1 and kind_of(mask) == "picture":
            return [images[0].with_mask(mask)]
        if not read_header(files).agrees_with(read_header((mask,))):
            raise ImageError(
                f"The mask {mask} and its volume {files[0]} differ in shape, or in direction and "
                "place. Save the mask on the volume's grid, with the volume's affine."
            )
        return [image.with_mask(Slice(mask, image.index, self.plane)) for image in images]

    def series_rows(self, series: Series, mask: str | None = None) -> list[Row]:
        return [
            {
                "image": image,
                **({"patient": series.patient} if series.patient else {}),
                "study": series.study or image.path,
                "series": series.uid,
                "description": series.description,
            }
            for image in self.slices(series.files, mask, None)
        ]

    def wanted(self, series: list[Series]) -> list[Series]:
        """Keep the series whose description is the modality."""
        if self.modality is None:
            return series
        kept = [one for one in series if one.description.lower() == str(self.modality).lower()]
        if series and not kept:
            raise ValueError(
                f"No DICOM series is described as modality={self.modality!r}. Choose one of "
                f"{sorted({one.description for one in series})}."
            )
        if lost := sorted({one.patient for one in series} - {one.patient for one in kept}):
            warnings.warn(
                f"Left out patients with no series described as {self.modality!r}: {some(lost)}.",
                stacklevel=2,
            )
        return kept

    def label_by_mask(self, image: Slice) -> Row:
        """Label an image by the area of its mask, if it has one."""
        if image.mask_source is None or not self.labels:
            return {"image": image}
        area = int(image.mask_source.as_mask().sum())
        label = TUMOR if area >= self.min_tumor_area else NORMAL
        return {"image": image, "label": label, "tumor_area": area}
