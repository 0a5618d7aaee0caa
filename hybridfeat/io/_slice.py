"""``Slice``, the lazy reference to one image."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ._errors import ImageError, check_size
from ._files import VOLUME_KINDS, PathLike, absolute, file_digest, kind_of, stem_of
from ._head import Box, cut, head_box
from ._masks import drawn_in_picture
from ._open import open_volume
from ._pictures import read_mat, read_picture, read_picture_mask
from ._pixels import normalise, pick_channel
from ._sequences import UNNAMED, sequence_name, standard_name
from ._volume import Volume, array_digest
from ._volume_files import VolumeFile
from ._volume_mask import VolumeMask

if TYPE_CHECKING:
    from ._scan import Scan


class GuessedPatient(str):
    """A patient's id that was only guessed from the name of a file."""


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Slice:
    """A reference to one image, in one or more sequences, which is read when it is needed.

    ``np.asarray(s)`` gives its pixels as float32 in [0, 1]: (H, W), or (H, W, sequences) where
    there are several. ``load_dataset``, ``read_volume`` and ``Scan.slices`` make slices for you.

    Parameters
    ----------
    source : path-like, array, tuple of paths, or dict
        A picture, a volume file, the pixels themselves, or the files of a DICOM series. A dict
        gives one of these for each sequence.
    index : int, optional
        The slice's number within a volume, from 0, as the file stores it.
    plane : {"axial", "coronal", "sagittal"}
        The plane in which ``index`` counts.
    channel : int, optional
        One channel of a 4-D volume or of a colour picture.
    mask_source : Slice, optional
        Where the lesion mask is. ``with_mask`` sets it.
    crop : bool
        Whether image and mask are cut to the square around the head.
    view : int
        0 to 3 are quarter turns anticlockwise; 4 to 7 are the same after a left-right flip.
    scan : Scan, optional
        The examination that the slice belongs to.
    patient : str, optional
        The patient's id. Folds keep the slices of one patient together.

    Examples
    --------
    >>> image = Slice({"flair": np.eye(4), "t2": np.eye(4)}, patient="007")
    >>> image.sequences, np.asarray(image).shape
    (('flair', 't2'), (4, 4, 2))
    """

    source: Any
    index: int | None = None
    plane: str = "axial"
    channel: int | None = None
    mask_source: Slice | None = None
    crop: bool = False
    view: int = 0
    _: KW_ONLY
    scan: Scan | None = None
    patient: str | None = None
    sequence: str | None = None  # This names ``source``. By default the file's name does.
    others: tuple[Slice, ...] = ()  # These are the further sequences of the same section.
    checked: bool = True  # See ``unchecked``.
    _head_in: Slice | None = None  # The head is found in this image, if not in ``source``.
    _row: int | None = None  # This is the place in X, for messages about an array.

    def __post_init__(self) -> None:
        if isinstance(self.source, str | os.PathLike):
            object.__setattr__(self, "source", absolute(self.source))
        elif isinstance(self.source, Mapping):
            first, *others = (
                Slice(source, self.index, self.plane, sequence=standard_name(name))
                for name, source in self.source.items()
            )
            object.__setattr__(self, "source", first.source)
            object.__setattr__(self, "sequence", first.sequence)
            object.__setattr__(self, "others", tuple(others))

    @property
    def files(self) -> tuple[str, ...]:
        """The files that hold the pixels of the first sequence; none for an array."""
        if isinstance(self.source, np.ndarray | Volume):
            return getattr(self.source, "files", ())
        return (self.source,) if isinstance(self.source, str) else self.source

    @property
    def path(self) -> str | None:
        """The file, the folder of a DICOM series, or None for an array."""
        files = self.files
        return os.path.dirname(files[0]) if len(files) > 1 else next(iter(files), None)

    @property
    def name(self) -> str:
        """The image as messages call it."""
        name = self.path or ("an array" if self._row is None else f"image {self._row} of X")
        return name if self.index is None else f"{name} (slice {self.index})"

    @property
    def sequences(self) -> tuple[str, ...]:
        """The names of the sequences. One that is not known is called "image"."""
        own = self.sequence
        if own is None and isinstance(self.source, str):
            own = sequence_name(stem_of(self.source))
        return own or UNNAMED, *(other.sequences[0] for other in self.others)

    def by_sequence(self) -> list[Slice]:
        """Give a slice for each sequence. All of them are cropped and turned alike."""
        if not self.others:
            return [self]
        first = replace(self, others=())
        shared: dict[str, Any] = {"crop": self.crop, "view": self.view, "_head_in": first}
        return [first, *(replace(other, **shared) for other in self.others)]

    def select(self, sequences: Sequence[str]) -> Slice:
        """Give the same slice with some of its sequences, in the given order."""
        own = dict(zip(self.sequences, [replace(self, others=()), *self.others], strict=True))
        first, *others = (own[name] for name in sequences)
        return replace(
            self,
            source=first.source,
            channel=first.channel,
            sequence=sequences[0],
            others=tuple(others),
        )

    def with_mask(self, mask: Slice | PathLike | np.ndarray) -> Slice:
        """Attach a mask, in which any label above zero is lesion."""
        return replace(self, mask_source=mask if isinstance(mask, Slice) else Slice(mask))

    def without_mask(self) -> Slice:
        """Give the same image with no mask, neither its own nor its scan's."""
        return replace(self, mask_source=None, scan=self.scan and self.scan.without_mask())

    def turned(self, view: int) -> Slice:
        """Give one of the eight flips and quarter turns of this image."""
        turns = view + (-self.view if view >= 4 else self.view)
        return replace(self, view=turns % 4 + ((self.view ^ view) & 4))

    @property
    def mask(self) -> np.ndarray | None:
        """The lesion mask as booleans (H, W), or None."""
        if self.mask_source is None:
            return None
        image, mask = self.whole(), self.mask_source.as_mask()
        self._check_same_size(self.mask_source, mask, image)
        return self.frame(mask, image)

    def stored(self) -> np.ndarray:
        """Give the first sequence's grey values as stored, before scaling, cropping or turning."""
        if (volume := self._volume()) is not None:
            return volume.section(self.plane, self.index, self.name)
        if isinstance(self.source, np.ndarray):
            pixels = self.source
        elif kind_of(self.source) == "mat":
            pixels = read_mat(self.source, "image")
        else:
            pixels = read_picture(self.source)
        return pick_channel(pixels, self.channel, self.name)

    def as_mask(self) -> np.ndarray:
        """Read this image as a mask."""
        if (volume := self._volume()) is not None:
            mask = volume if isinstance(volume, VolumeMask) else VolumeMask(volume, volume.grid)
            return mask.section(self.plane, self.index, self.name)
        if isinstance(self.source, np.ndarray):
            return drawn_in_picture(self.source)
        if kind_of(self.source) == "mat":
            return read_mat(self.source, "tumorMask") > 0
        return read_picture_mask(self.source)

    def whole(self) -> np.ndarray:
        """Give the first sequence in [0, 1], before cropping or turning."""
        return normalise(self.stored(), self.name)

    def head_box(self, whole: np.ndarray) -> Box:
        """Give the square that ``crop`` keeps, from the result of ``whole``."""
        box = head_box(whole if self._head_in is None else self._head_in.whole())
        check_size((box[2], box[2]), f"The square around the head in {self.name}")
        return box

    def frame(self, values: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Crop and turn values for the pixels of ``whole``, as the image itself is."""
        if self.crop:
            top, left, side = self.head_box(whole)
            values = cut(values, top, left, (side, side))
        return turn(values, self.view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        images = [self.whole(), *(other.whole() for other in self.others)]
        for other, image in zip(self.others, images[1:], strict=True):
            self._check_same_size(other, image, images[0])
        framed = [self.frame(image, images[0]) for image in images]
        return np.asarray(np.dstack(framed) if self.others else framed[0], dtype)

    def _volume(self) -> Volume | None:
        if isinstance(self.source, Volume):
            return self.source
        is_volume = self.files and kind_of(self.files[0]) in VOLUME_KINDS
        return open_volume(self.files, self.channel) if is_volume else None

    def _check_same_size(self, other: Slice, theirs: np.ndarray, ours: np.ndarray) -> None:
        if theirs.shape != ours.shape:
            raise ImageError(
                f"{other.name} is {theirs.shape}, but its image {self.name} is {ours.shape}. "
                "They must have one size."
            )

    def _choice(self) -> tuple[Any, ...]:
        index = None if self.index is None else int(self.index)
        return index, self.plane, self.channel, self.crop, self.view

    def _identity(self) -> tuple[Any, ...]:
        source = self.path if isinstance(self.source, VolumeFile) else self.source
        source = array_digest(source) if isinstance(source, np.ndarray) else source
        return source, self._choice(), self.mask_source, self.others

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slice) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self.path, self._choice()) if self.files else self._identity())

    def __repr__(self) -> str:
        return f"Slice({self.name})"


def turn(values: np.ndarray, view: int) -> np.ndarray:
    """Give one of the eight views of an array."""
    return np.rot90(values[:, ::-1] if view >= 4 else values, view).copy() if view else values


def content_keys(slices: Iterable[Slice]) -> list[str]:
    """Give each image a key that changes whenever its pixels do, without decoding it."""
    digests: dict[int, str] = {}

    def describe(image: Slice) -> str:
        if id(source := image.source) not in digests:
            if isinstance(source, Volume):
                digests[id(source)] = source.digest()
            else:
                digests[id(source)] = "".join(map(file_digest, image.files)) or array_digest(source)
        linked = [*image.others, *([image._head_in] if image.crop and image._head_in else [])]
        return f"{digests[id(source)]}{image._choice()}{list(map(describe, linked))}"

    images = list(slices)  # The sources must stay alive, or their ids would be used again.
    return [hashlib.sha256(describe(image).encode()).hexdigest()[:40] for image in images]
