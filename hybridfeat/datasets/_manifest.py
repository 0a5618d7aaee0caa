"""Manifests: a CSV with the columns path and label, and perhaps patient, mask and others."""

import csv
import io
import os
import re
import unicodedata
import warnings
from collections import defaultdict
from pathlib import Path

import pandas as pd

from ..io import Slice
from ..io._dicom import Series, find_series
from ..io._files import kind_of, list_files
from ._collections import figshare_patient
from ._dataset import Row
from ._names import some
from ._rows import Reader, owner_and_sequence

_KNOWN = {"path", "label", "patient", "mask", "slice", "split", "fold"}
_PATIENT = re.compile(r"(patient|subject)[ _-]?(id)?|pid")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9]+)?")

Records = dict[int, dict[str, str]]  # by row number


def manifest_rows(path: str, reader: Reader) -> list[Row]:
    """Read a manifest, check all of its rows, and list their images."""
    records = _read_records(path, reader.labels)
    for record in records.values():
        for column in ("path", "mask"):
            if record.get(column):
                record[column] = _locate(os.path.dirname(path), record[column])
    if problems := _problems(records):
        raise ValueError(f"{path}: {'; '.join(problems)}. The header is row 1.")
    series = {line: _series_of(record["path"]) for line, record in records.items()}
    wanted = set(reader.wanted([one for found in series.values() for one in found]))
    rows = []
    for line, cells in zip(records, _typed(records), strict=True):
        own = [one for one in series[line] if one in wanted]
        if series[line] and not own:  # of another modality
            continue
        found = _record_rows(records[line], own, reader)
        if not found:
            raise ValueError(f"{path}: row {line} names no image: check its path and its slice.")
        rows += [row | cells for row in found]
    if reader.labels and 0 < (unknown := sum("patient" not in row for row in rows)) < len(rows):
        warnings.warn(
            f"{path} has no patient column: each of its {unknown} pictures counts as one patient.",
            stacklevel=3,
        )
        rows = [{"patient": row["image"].path} | row for row in rows]
    return rows


def _locate(folder: str, cell: str) -> str:
    """Give a cell's path. macOS stores an accent apart from its letter; others join them."""
    name = os.path.expanduser(cell.replace("\\", "/"))
    forms = name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)
    paths = [os.path.normpath(os.path.join(folder, form)) for form in dict.fromkeys(forms)]
    return next(filter(os.path.exists, paths), paths[0])


def _read_records(path: str, labels: bool) -> Records:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    parser = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        lines = {n: [cell.strip() for cell in cells] for n, cells in enumerate(parser, 1)}
    except csv.Error as error:
        raise ValueError(f"{path}: row {parser.line_num} has a stray quote ({error}).") from None
    lines = {line: cells for line, cells in lines.items() if any(cells)}
    if len(lines) < 2:
        raise ValueError(f"{path} lists no images. It needs a header (path, label) and rows.")
    header = _column_names(path, lines.pop(min(lines)), labels)
    if long := [line for line, cells in lines.items() if any(cells[len(header) :])]:
        raise ValueError(
            f"{path}: more cells than the header has in rows {some(long)}. "
            f"Put quotes around text that holds {delimiter!r}."
        )
    return {
        line: {
            name: cell
            for name, cell in zip(header, cells + [""] * len(header), strict=False)
            if name and (labels or name in ("path", "slice"))
        }
        for line, cells in lines.items()
    }


def _column_names(path: str, cells: list[str], labels: bool) -> list[str]:
    names = [cell.lower() for cell in cells]
    aliases = [name for name in names if _PATIENT.fullmatch(name)]
    if aliases and "patient" not in names:
        names[names.index(aliases[0])] = "patient"
    labelled = "label" in names or ("mask" in names and set(names) - {""} <= _KNOWN)
    if "path" not in names or (labels and not labelled):
        raise ValueError(
            f"{path} needs the columns path and label in its first row, but that has: "
            f"{some([repr(cell[:40]) for cell in cells], 12)}."
        )
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise ValueError(f"{path} has two columns named {some(twice)}. Rename or remove one.")
    return names


def _problems(records: Records) -> list[str]:
    faults = defaultdict(list)
    spellings: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for line, record in records.items():
        for column in ("path", "label" if "label" in record else "mask", "patient"):
            if record.get(column) == "":
                faults[f"empty {column}"].append(str(line))
        for column in ("path", "mask"):
            if record.get(column) and not os.path.exists(record[column]):
                faults["missing files"].append(f"{line} ({record[column]})")
        for column in ("label", "patient"):
            if record.get(column):
                spellings[column, record[column].casefold()].setdefault(record[column], line)
    for (column, _), seen in spellings.items():
        if len(seen) > 1:
            faults[f"{column}s that differ only in case"] += [f"{n} ({s})" for s, n in seen.items()]
    return [f"{fault} in rows {some(lines)}" for fault, lines in faults.items()]


def _typed(records: Records) -> list[Row]:
    """Give the cells that describe each row. Other columns become numbers if that loses nothing."""
    table = pd.DataFrame(records.values()).drop(columns=["slice", "image"], errors="ignore")
    for column in table.columns.difference(["path", "mask", "label", "patient"]):
        values = set(table[column]) - {""}
        if all(map(_NUMBER.fullmatch, values)) and len(set(map(float, values))) == len(values):
            table[column] = pd.to_numeric(table[column])
    return table.to_dict("records")


def _series_of(path: str) -> list[Series]:
    return find_series(list_files(path) if os.path.isdir(path) else [path])


def _record_rows(record: dict[str, str], series: list[Series], reader: Reader) -> list[Row]:
    path, mask = record["path"], record.get("mask") or None
    if series or os.path.isdir(path):
        rows = [
            {"patient": row["study"]} | row
            for one in series
            for row in reader.series_rows(one, mask)
        ]
    else:
        rows = [{"image": image} for image in reader.slices((path,), mask, reader.channel())]
        if "patient" not in record and (patient := _implied_patient(rows[0]["image"])):
            rows = [row | {"patient": patient} for row in rows]
    if record.get("slice") and rows and rows[0]["image"].index is not None:
        rows = [
            row for row in rows if str(row["image"].index) == record["slice"].removesuffix(".0")
        ]
    return rows if "label" in record else [row | reader.label_by_mask(row["image"]) for row in rows]


def _implied_patient(image: Slice) -> str | None:
    (file,) = image.files
    if image.index is not None:
        return os.path.join(os.path.dirname(file), owner_and_sequence(file)[0])
    return figshare_patient(file) if kind_of(file) == "mat" else None
