"""What ``load_dataset`` asks of a layout's reader, and what the reader answers."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..io import VOLUME_KINDS, Candidate, Slice, Volume, first_few, kind_of, volumes_in

BY_MASK = "the masks"


@dataclass(frozen=True)
class Request:
    """The folder and the choices of one ``load_dataset`` call."""

    root: str
    files: list[str]
    sequences: tuple[str, ...]  # These are as the user spelled them. None were asked for if empty.
    plane: str
    min_tumor_area: int
    labels: bool  # Whether the layout itself is to give the labels.
    takes_unnamed: bool = False  # Whether an image with no name may stand for the one sequence.
    whole_scans: bool = False
    table: Any = None  # This is a file or a DataFrame with a row for each patient.
    label: str | None = None  # This names the column that gives the labels.
    columns: tuple[str, ...] = ()  # The table must have these.

    @property
    def keeps_masks(self) -> bool:
        """Slices that are only to be predicted have no use for a manifest's masks and splits."""
        return self.labels or self.whole_scans or self.label is not None

    @property
    def joins_sequences(self) -> bool:
        """Whether files that differ only in their sequence are one examination."""
        by_name = any(not sequence.isdecimal() for sequence in self.sequences)
        return by_name or (self.whole_scans and not self.sequences)

    def folders_of(self, file: str) -> tuple[str, ...]:
        """Give the folders between the root and a file."""
        return tuple(file[len(self.root) :].strip(os.sep).split(os.sep)[:-1])

    def of_kind(self, *kinds: str) -> list[str]:
        return [file for file in self.files if kind_of(file) in kinds]

    def named(self, name: str) -> list[str]:
        return [file for file in self.files if os.path.basename(file).lower() == name]


@dataclass
class Exam:
    """The volumes of one examination, or the sequences of one picture, before any is chosen."""

    candidates: list[Candidate]
    columns: dict[str, Any] = field(default_factory=dict)  # These include "patient" and "label".
    mask: str | Volume | None = None
    ignored_label: int | None = None  # This value of the mask is no lesion.
    only_slice: str = ""  # A manifest may pick one slice of a volume.

    @property
    def path(self) -> str:
        return str(self.candidates[0].image.path)

    @property
    def is_picture(self) -> bool:
        return isinstance(self.candidates[0].image, Slice)

    @property
    def name(self) -> str:
        """The examination as messages call it."""
        return str(self.columns.get("case") or self.columns.get("patient") or self.path)

    @property
    def files(self) -> list[str]:
        mask = [self.mask] if isinstance(self.mask, str) else getattr(self.mask, "files", ())
        return [*(file for candidate in self.candidates for file in candidate.image.files), *mask]


@dataclass
class Found:
    """A layout's examinations, and an account of how they were understood."""

    layout: str
    exams: list[Exam] = field(default_factory=list)
    labels_from: str = "nowhere"
    patients_from: str = "nowhere"
    default_sequences: tuple[str, ...] = ()
    drops_blank_slices: bool = False
    needs_two_classes: bool = False  # Whether masks that all show a lesion give no labels.
    tables: list[str] = field(default_factory=list)
    set_aside: set[str] = field(default_factory=set)  # ``notes`` accounts for these files.
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=dict)

    def leave_out(
        self, what: str, names: Sequence[str], files: Sequence[str] = (), *, warn: bool = True
    ) -> None:
        """Name what is left out. What a user would expect to be left out needs no warning."""
        if names:
            self.set_aside.update(files)
            self.left_out.setdefault(what, []).extend(names)
            self.notes.append(note := f"Left out {what} ({len(names)}): {first_few(names)}.")
            if warn:
                warnings.warn(note, stacklevel=2)

    def leave_out_exams(self, what: str, exams: Sequence[Exam], *, warn: bool = True) -> None:
        gone = set(map(id, exams))
        self.exams = [exam for exam in self.exams if id(exam) not in gone]
        names = list(dict.fromkeys(exam.name for exam in exams))
        self.leave_out(what, names, [file for exam in exams for file in exam.files], warn=warn)


def candidates_in(path: str, sequence: str | None = None) -> list[Candidate]:
    """List the picture, the volume or the DICOM series that a file or a folder holds."""
    is_volume = os.path.isdir(path) or kind_of(path) in VOLUME_KINDS
    images: Sequence[Any] = volumes_in(path) if is_volume else [Slice(path)]
    return [Candidate.of(image, sequence) for image in images]
