"""A table with a row for each patient gives the examinations their labels and further columns."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..io import absolute, first_few
from ._found import Exam, Found, Request
from ._ids import Ids, Likeness, Match, check_unambiguous
from ._layouts import is_id_column, split_column
from ._names import split_of
from ._tables import (
    NoHeader,
    as_text,
    as_typed,
    check_spellings,
    find_column,
    is_missing,
    known_labels,
    read_table,
    with_numbers,
)

_OWN_COLUMNS = ("path", "slice", "patient", "label", "image")  # Every data set's frame has these.

Matches = dict[str, list[Match]]  # The keys are the names of the scans.


def add_table(found: Found, request: Request) -> None:
    """Give each examination its patient's row, and leave out those who have none."""
    name, text, values = _read(request.table, request.columns)
    column, names, matches = _match(found.exams, text, request, name)
    check_unambiguous(matches, name)
    rows = _rows_by_id(text, column, {own[0].id for own in matches.values() if own}, name)
    cells = _cells(text, values, column, request.label)
    # The table's "Grade" takes the place of a layout's "grade".
    replaced = {key.lower() for key in cells[0]} - {
        "case",
        "split",
        *([] if request.label else ["label"]),
    }
    without_row = []
    for exam, scan in zip(found.exams, names, strict=True):
        if not matches[scan]:
            without_row.append(exam)
            continue
        match = matches[scan][0]
        # A row for one of a patient's visits must not make that visit a patient of its own.
        is_visit = scan == exam.columns.get("case") != exam.columns.get("patient")
        patient = str(exam.columns["patient"]) if is_visit else match.id
        own = {key: value for key, value in exam.columns.items() if key not in replaced}
        exam.columns = own | cells[rows[match.id]] | {"patient": patient}
    found.patients_from = f"the column {column} of {name}"
    found.tables += [] if isinstance(request.table, pd.DataFrame) else [absolute(request.table)]
    is_for_model = bool(request.columns) and not request.label
    if without_row and is_for_model:
        lacking = first_few(list(dict.fromkeys(exam.name for exam in without_row)))
        raise ValueError(f"{name} has no row for {lacking}. Add one; unknown cells may be empty.")
    found.leave_out_exams(f"scans with no row in {name}", without_row)
    unused = [one for one in dict.fromkeys(text[column]) if one and one not in rows]
    found.leave_out(f"rows of {name} with no scan", [] if is_for_model else unused, warn=False)


def label_by_column(found: Found, label: str) -> str:
    """Take the labels from a column of the examinations, and give that column's own name."""
    names = dict.fromkeys(
        n for exam in found.exams for n, v in exam.columns.items() if v is not None
    )
    try:
        column = find_column(names, label, "The data")
    except ValueError as error:
        raise ValueError(f"{error} Name the spreadsheet that has it as the table.") from None
    labels = [as_text(exam.columns.get(column)) for exam in found.exams]
    check_spellings(known := known_labels(labels), column)
    if not known:
        raise ValueError(f"The column {column} is empty for all the patients who have a scan.")
    for exam, text in zip(found.exams, labels, strict=True):
        exam.columns["label"] = text
    unlabelled = [exam for exam in found.exams if exam.columns["label"] not in known]
    found.leave_out_exams("patients with no label", unlabelled)
    found.labels_from = f"the column {column}"
    return column


def _read(table: Any, needed: Sequence[str]) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Give the table's name, its cells as text, and its cells as numbers where they are."""
    if isinstance(table, pd.DataFrame):
        name = "the table"
        has_ids_in_index = table.index.name not in (None, *table) or table.index.dtype.kind == "O"
        values = table.reset_index(drop=not has_ids_in_index).rename(columns=str)
        if values.columns.has_duplicates:
            raise ValueError("The table has two columns of one name. Rename or remove one.")
        text = values.astype(object).map(as_text)
    else:
        if not isinstance(table, str | os.PathLike):
            raise TypeError(f"table must be a file or a DataFrame, got {type(table).__name__}.")
        if not os.path.isfile(path := absolute(table)):
            raise FileNotFoundError(f"The table {path} does not exist. Name a CSV or Excel file.")
        name, records = os.path.basename(path), _records(path, needed)
        typed = pd.DataFrame(records).map(as_typed)
        text, values = typed.map(as_text), with_numbers(typed.to_dict("records"), ())
        values = values.mask(text.map(is_missing) & ~_are_minus_signs(text))
    if text.empty:
        raise ValueError(f"{name} has no rows. It needs one for each patient, below its header.")
    for column in needed:
        find_column(text, column, name)
    return name, text, values


def _are_minus_signs(text: pd.DataFrame) -> pd.DataFrame:
    """Beside a plus, a minus is a value."""
    return (text == "-") & (text == "+").any()


def _records(path: str, needed: Sequence[str]) -> list[dict[str, str]]:
    """The header is the first row with a needed column, or else with ids, or else two cells."""
    wanted = {as_typed(column).lower() for column in needed}
    tests = [
        lambda names: len(names) > 1 and bool(wanted & set(names)),
        lambda names: len(names) > 1 and any(map(is_id_column, names)),
    ]
    for is_header in tests:
        try:
            return list(read_table(path, is_header, "", keep_case=True).values())
        except NoHeader:
            continue
    needs = "a column of ids and one of values"
    records = read_table(path, lambda names: sum(map(bool, names)) > 1, needs, keep_case=True)
    return list(records.values())


def _match(
    exams: list[Exam], text: pd.DataFrame, request: Request, table: str
) -> tuple[str, list[str], Matches]:
    """Find the column of ids. Give it, each examination's name, and the ids that fit each name."""
    ids = {
        column: Ids(one for one in text[column] if one)
        for column in text
        if is_id_column(column) or 2 * text[column].nunique() > len(text)
    }
    patients = [str(e.columns.get("patient") or e.columns.get("case") or e.path) for e in exams]
    cases = [exam.columns.get("case") for exam in exams]
    visits = [c if isinstance(c, str) else p for c, p in zip(cases, patients, strict=True)]
    # A DICOM header may hold another id than the one that the table and the folder share.
    folders = [request.folders_of(exam.files[0]) or ("",) for exam in exams]
    by_depth = [[own[min(depth, len(own) - 1)] for own in folders] for depth in range(3)]
    for namings in ([patients, visits], by_depth):
        trials = [
            (column, names, {name: _fits(ids[column], name, column) for name in set(names)})
            for names in namings
            for column in ids
        ]
        best = max(trials, key=lambda trial: _merit(*trial), default=None)
        if best and any(best[2].values()):
            return best[0], best[1], dict(sorted(best[2].items()))
    column = max(ids, key=is_id_column, default=text.columns[0])
    raise ValueError(
        f"No id in {table} matches a scan. Its column {column} has "
        f"{first_few(text[column].tolist(), 3)}, and the scans are named "
        f"{first_few(list(dict.fromkeys(patients)), 3)}. Add a column patient with those names."
    )


def _fits(ids: Ids, name: str, column: str) -> list[Match]:
    """A bare number is an id only in a column that is named as one: it could be an age."""
    return [m for m in ids.closest(name) if is_id_column(column) or not m.id.isdecimal()]


def _merit(column: str, names: list[str], matches: Matches) -> tuple[int, int, bool, bool]:
    fits = [matches[name][0] for name in names if matches[name]]
    sure = sum(match.likeness < Likeness.NUMBER for match in fits)
    is_clear = all(len(own) < 2 for own in matches.values())
    return sure, len(fits), is_clear, column.lower() != "id"


def _rows_by_id(text: pd.DataFrame, column: str, used: set[str], table: str) -> dict[str, int]:
    own = text[text[column].isin(used)].drop_duplicates()
    if twice := list(dict.fromkeys(own[column][own[column].duplicated()])):
        raise ValueError(
            f"{table} is ambiguous: it has several rows for {first_few(twice)}. Keep one row for "
            "each patient, or give each scan's full name as its id."
        )
    return dict(zip(own[column], own.index, strict=True))


def _cells(
    text: pd.DataFrame, values: pd.DataFrame, id_column: str, label: str | None
) -> list[dict[str, Any]]:
    """Give each row's cells, under names that the data set does not need for itself."""
    cells = values.assign(**{id_column: text[id_column]})
    lowered = {name.lower(): text[name].tolist() for name in text if name != id_column}
    if (split := split_column(lowered)) and split != (label or "").lower():
        splits = lowered[split]
        if not all(map(split_of, filter(None, splits))):
            raise ValueError(f"The table's column {split} may hold only train, val and test.")
        cells["split"] = [cell or None for cell in splits]
    taken = [name for name in _OWN_COLUMNS if name not in (id_column, (label or "").lower())]
    return cells.rename(columns={name: f"table_{name}" for name in taken}).to_dict("records")
