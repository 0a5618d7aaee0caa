"""What the columns of a manifest mean, under the names that people give them."""

import re
from dataclasses import dataclass
from typing import Self

from ...io import sequence_name, standard_name
from .._found import Request
from .._names import split_of
from .._tables import Records, as_typed

_NUMBER = "(id|idx|index|key|identifier|no|nr|num|number|code|uid)?"
# The earlier a name stands, the surer it is to mean a person, and not one of their scans.
_PATIENT_COLUMNS = [
    f"(anon|anonymi[sz]ed|tcga|tcia)?(patient|pat|pt){_NUMBER}|patientsid|pid",
    f"(subject|subj|sub|participant|person|individual){_NUMBER}",
    f"mrn|(medicalrecord|hospital|record){_NUMBER}(?<!hospital)|bcrpatientbarcode",
    "(patient|subject)s?name",
    f"case{_NUMBER}|brats.*id|anon(ymous|ymi[sz]ed)?id",
]
_KNOWN = {"path", "mask", "slice", "split", "fold", "modality", "sequence", "session", "visit", ""}
_MASK_COLUMN = re.compile("(mask|seg|segmentation)([ _-]?(path|file|filename))?")
_HOLDS_FILES = re.compile(r"(?i)[/\\]|\.[a-z][a-z0-9]{1,4}$")


def patient_column(names: list[str]) -> str | None:
    """Find the column that names the patient, such as ``participant_id`` or ``MRN``."""
    letters = {name: re.sub(r"[\W_]", "", name) for name in names}
    matches = (n for p in _PATIENT_COLUMNS for n in names if re.fullmatch(p, letters[n]))
    return "patient" if "patient" in names else next(matches, None)


def is_id_column(name: str) -> bool:
    """Tell whether a column of a table of patients is named as their ids are."""
    is_code = re.search(r"(?i:(^|[\W_])(id|code|barcode|folder|name))$|[a-z]ID$", name)
    return bool(is_code) or patient_column([name.lower()]) is not None


def split_column(values: dict[str, list[str]]) -> str | None:
    """Find the column that says which rows are for training and which for testing."""
    splits = (name for name, cells in values.items() if _holds_splits(name, cells))
    return next(splits, None)


def _sequence_in(column: str, request: Request) -> str | None:
    """Give the sequence of a column such as ``t1ce`` or ``flair_path``."""
    name = re.sub("^(path|file|image)[ _-]|[ _-](path|file|image)$", "", column)
    is_asked_for = standard_name(name) in map(standard_name, request.sequences)
    is_mask = re.search("mask|seg", name)
    return standard_name(name) if (sequence_name(name) or is_asked_for) and not is_mask else None


def _holds_splits(column: str, cells: list[str]) -> bool:
    """One stray word, such as the site "external", does not make a column one of splits."""
    splits = set(map(split_of, set(cells)))
    if re.search("split|partition|^(sub)?set$", column):
        return any(splits)
    return column != "label" and "test" in splits and ("train" in splits or all(splits))


def is_header(names: list[str], request: Request) -> bool:
    """Tell whether a row names a column of images and, where they are needed, of labels."""
    sequences = {name for name in names if "path" not in names and _sequence_in(name, request)}
    # Beside unknown columns, masks do not give the labels: one of those may be meant as the label.
    masks = set(filter(_MASK_COLUMN.fullmatch, names))
    known = {*_KNOWN, *sequences, *masks, patient_column(names)}
    only_masks = bool(masks) and set(names) <= known
    has_labels = "label" in names or only_masks or not request.labels
    return bool("path" in names or sequences) and has_labels


@dataclass(frozen=True)
class Columns:
    """The roles of one manifest's columns."""

    images: tuple[str, ...]  # This is "path", or a column for each sequence.
    sequences: tuple[str, ...]
    patient: str | None
    split: str | None
    mask: str | None
    has_labels: bool
    is_for_training: bool

    @classmethod
    def of(cls, records: Records, request: Request) -> Self:
        values = {n: [r[n] for r in records.values()] for n in next(iter(records.values()))}
        sequences = {
            name: sequence
            for name in values
            if "path" not in values and (sequence := _sequence_in(name, request))
        }
        # A column such as "t1 volume" is named for a sequence, but lists no files.
        with_files = {
            n: s for n, s in sequences.items() if any(map(_HOLDS_FILES.search, values[n]))
        }
        sequences = with_files or sequences
        if twice := [n for n, s in sequences.items() if list(sequences.values()).count(s) > 1]:
            raise ValueError(f"The columns {', '.join(twice)} name the same sequence. Keep one.")
        # A column "case" of zeros and ones tells cases from controls, and names nobody.
        patient = patient_column([n for n in values if n != "case" or set(values[n]) != {"0", "1"}])
        if patient is None and len(set(values.get("id", ()))) < len(values.get("id", ())):
            patient = "id"  # An id that repeats is not just the number of the row.
        split = "split" if "split" in values else split_column(values)
        masks = (
            n
            for n in filter(_MASK_COLUMN.fullmatch, values)
            if any(map(_HOLDS_FILES.search, values[n]))
        )
        mask = "mask" if "mask" in values else next(masks, None)
        has_labels = "label" in values and request.labels
        images = tuple(sequences) or ("path",)
        return cls(
            images, tuple(sequences.values()), patient, split, mask, has_labels, request.keeps_masks
        )

    def standard(self, record: dict[str, str]) -> dict[str, str]:
        """Give a row under the standard names. For prediction, labels and masks are not read."""
        row = dict(record)
        if "sequence" in row:
            row.setdefault("modality", row["sequence"])
        if self.patient:
            row["patient"] = as_typed(row.pop(self.patient))
        if self.split:
            row["split"] = row[self.split]
        if self.mask:
            row["mask"] = row[self.mask]
        if self.has_labels:
            row["label"] = as_typed(row["label"])
        if not self.is_for_training:
            row = {k: v for k, v in row.items() if k not in ("label", "mask", "split")}
            row |= {"patient": row["patient"] or "unknown"} if self.patient else {}
        return row
