"""Which of an examination's images is each wanted sequence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from ._dicom import Series
from ._errors import first_few
from ._files import stem_of
from ._open import in_channel
from ._sequences import SEQUENCES, has_word, sequence_name, standard_name
from ._slice import Slice
from ._volume import Volume


@dataclass(frozen=True)
class Candidate:
    """A volume or a picture of an examination, with what its file or header calls it."""

    image: Volume | Slice
    description: str
    sequence: str | None

    @classmethod
    def of(cls, image: Volume | Slice, sequence: str | None = None) -> Self:
        """Describe an image. Unless a layout gives the ``sequence``, its description does."""
        if isinstance(image, Series):
            description = image.about.description
        else:
            description = stem_of(image.path or "")
        return cls(image, description, sequence or sequence_name(description))

    @property
    def role(self) -> str:
        return self.image.about.role if isinstance(self.image, Series) else "image"

    def in_channel(self, channel: int | None) -> Self:
        if isinstance(self.image, Slice):
            return replace(self, image=replace(self.image, channel=channel))
        return replace(self, image=in_channel(self.image, channel))


def choose(candidates: Sequence[Candidate], wanted: str, plane: str) -> Candidate | None:
    """Find a sequence by its name, its exact description or its channel's number.

    Of several, the best is an original, acquired in the wanted plane, with the most slices. After
    that it is the last, which is the repeat of a spoiled series or the later echo.
    """
    name = standard_name(wanted)
    is_own_word = sequence_name(wanted) is None and not wanted.isdecimal()
    matches = (
        [c for c in candidates if c.sequence == name == wanted.lower()]
        or [c for c in candidates if isinstance(c.image, Series) and _is_described(c, wanted)]
        or [c for c in candidates if c.sequence == name]
        or [c for c in candidates if is_own_word and has_word(c.description, name)]
    )
    if not matches and wanted.isdecimal() and len(candidates) == 1:
        return candidates[0].in_channel(int(wanted))
    return max(reversed(matches), key=lambda c: _merit(c.image, plane), default=None)


def _is_described(candidate: Candidate, text: str) -> bool:
    return candidate.description.lower() == text.lower()


def _merit(image: Volume | Slice, plane: str) -> tuple[bool, bool, int]:
    if isinstance(image, Slice):
        return True, True, 1
    is_original = not isinstance(image, Series) or image.is_original
    return is_original, image.acquired_plane in (None, plane), min(image.grid.shape)


def names_among(candidates: Sequence[Candidate]) -> list[str]:
    """List the sequences that were recognised, the preferred ones first."""
    names = dict.fromkeys(c.sequence for c in candidates if c.sequence)
    return [name for name in SEQUENCES if name in names] + [n for n in names if n not in SEQUENCES]


def list_candidates(candidates: Sequence[Candidate]) -> str:
    """Say which sequences there are, for a message."""
    unknown = (c.description for c in candidates if not c.sequence and isinstance(c.image, Series))
    return first_few(
        [*names_among(candidates), *map(repr, dict.fromkeys(filter(None, unknown)))], 12
    )
