"""A CSV, TSV or Excel file, as people and spreadsheets save it, becomes rows of text."""

import csv
import difflib
import functools
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from ..io import first_few, reading

Records = dict[int, dict[str, str]]  # These are the rows, by the number that a spreadsheet shows.
IsHeader = Callable[[list[str]], bool]

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_MOST_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]{0,14})?(\.[0-9]+)?(?<=[0-9])([eE][-+]?[0-9]+)?")
_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}([{0} '][0-9]{{3}})+([{1}][0-9]+)?"
_NOT_AVAILABLE = re.compile(
    r"(?i)#?n[/.]?a\.?|nan|null|\[not available\]|[-.?\u2013\u2014]+|#.*[!?]"
)


class NoHeader(ValueError):
    """A table lacks the columns that were looked for."""


def is_missing(cell: str) -> bool:
    """Tell whether a cell is empty, or says that its value is not available."""
    return not cell or _NOT_AVAILABLE.fullmatch(cell) is not None


def read_table(path: str, is_header: IsHeader, needs: str, *, keep_case: bool = False) -> Records:
    """Give the rows below the header, as text, by default under column names in lower case.

    The header is the first row that ``is_header`` accepts, so titles may stand above it. It also
    settles the delimiter, or the sheet. ``needs`` names its columns for the error message.
    """
    is_workbook = path.lower().endswith(_WORKBOOKS)
    readings = _sheets(path) if is_workbook else _delimited(path)
    matches = {
        key: start for key, rows in readings.items() if (start := _header_row(rows, is_header))
    }
    if not matches:
        first = max((next(iter(rows.values()), []) for rows in readings.values()), key=len)
        if not first:
            raise ValueError(f"{path} is empty, so it lists no images or patients.")
        cells = first_few([repr(cell[:40]) for cell in first], 12)
        raise NoHeader(f"{path} needs {needs} in its header, but its first row has: {cells}.")
    if is_workbook and len(matches) > 1:
        raise ValueError(
            f"{path} has such a table in the sheets {first_few(list(matches))}. Keep one."
        )
    key, start = max(matches.items(), key=lambda match: len(readings[match[0]][match[1]]))
    if not is_workbook:
        _check_quotes(path, key)
    return _records(path, readings[key], start, keep_case)


def _tidy(rows: Iterable[Iterable[Any]]) -> dict[int, list[str]]:
    numbered = {
        number: [re.sub("[\u200b\ufeff]", "", str(cell)).strip() for cell in cells]
        for number, cells in enumerate(rows, 1)
    }
    return {number: cells for number, cells in numbered.items() if any(cells)}


def _sheets(path: str) -> dict[str, dict[int, list[str]]]:
    with reading(path):
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="calamine"
        )
    return {name: _tidy(sheet.fillna("").to_numpy()) for name, sheet in sheets.items()}


def _parser(path: str, delimiter: str, *, strict: bool = False) -> Any:
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(
            f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or as .xlsx.'
        ) from None
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimited(path: str) -> dict[str, dict[int, list[str]]]:
    try:
        return {delimiter: _tidy(_parser(path, delimiter)) for delimiter in ",;\t|"}
    except csv.Error as error:
        raise ValueError(f"{path} has a stray quote ({error}).") from None


def _check_quotes(path: str, delimiter: str) -> None:
    parser = _parser(path, delimiter, strict=True)
    try:
        list(parser)
    except csv.Error as error:
        raise ValueError(f"{path}: row {parser.line_num} has a stray quote ({error}).") from None


def _column_names(cells: list[str]) -> list[str]:
    return [as_typed(cell).lower() for cell in cells]


def _header_row(rows: dict[int, list[str]], is_header: IsHeader) -> int | None:
    top = list(rows)[:_MOST_TITLE_ROWS]
    return next((number for number in top if is_header(_column_names(rows[number]))), None)


def _records(path: str, rows: dict[int, list[str]], start: int, keep_case: bool) -> Records:
    header = list(map(as_typed, rows[start])) if keep_case else _column_names(rows[start])
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise ValueError(f"{path} has two columns named {first_few(twice)}. Rename or remove one.")
    width = max(i for i, name in enumerate(header) if name) + 1
    body = {n: cells for n, cells in rows.items() if n > start and cells != rows[start]}
    if long := [number for number, cells in body.items() if any(cells[width:])]:
        raise ValueError(
            f"{path}: more cells than the header has in rows {first_few(long)}. "
            "Put quotes around text that holds the delimiter, and give each column a name."
        )
    return {
        number: {
            name: cell for name, cell in zip(header, cells + [""] * width, strict=False) if name
        }
        for number, cells in body.items()
    }


def as_typed(cell: str) -> str:
    """Give one form for text that looks the same: accents joined, and single plain spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def as_text(value: Any) -> str:
    """Write a label or an id. A gap in a column makes 1.0 of 1, which is written as 1 again."""
    return "" if pd.isna(value) else re.sub(r"^([-+]?[0-9]+)[.,]0+$", r"\1", as_typed(str(value)))


def likeness(cell: str) -> str:
    """Give what ``No tumor.`` and ``no_tumor`` have in common, or ``1`` and ``1.0``."""
    plain = unicodedata.normalize("NFKC", cell).casefold().replace("_", " ")
    return re.sub(r"(?<=[0-9])[.,]0+$|(?<=\w)[.,;]$", "", plain)


def check_spellings(values: Iterable[str], column: str) -> None:
    """Refuse two spellings of one category, which would count as two."""
    seen: dict[str, str] = {}
    for value in sorted(set(values)):
        if (other := seen.setdefault(likeness(value), value)) != value:
            raise ValueError(
                f"The column {column} has both {other!r} and {value!r}. Spell it one way."
            )


def known_labels(cells: Iterable[str]) -> set[str]:
    """Give the cells that name a class. Beside a plus, a minus is one."""
    labels = set(cells)
    return {label for label in labels if not is_missing(label) or ("+" in labels and label == "-")}


def find_column(names: Iterable[str], wanted: str, owner: str) -> str:
    """Give a column's own name, whichever letter case it was asked for in."""
    lowered = {as_typed(name).lower(): name for name in names}
    key = as_typed(str(wanted)).lower()
    if wanted in names or key in lowered:
        return wanted if wanted in names else lowered[key]
    close = [name for name in lowered if key and key in name] or difflib.get_close_matches(
        key, lowered
    )
    hint = f"Did you mean {lowered[close[0]]}? " if close else ""
    there = first_few(list(lowered.values()), 30)
    raise ValueError(f"{owner} has no column {wanted!r}. {hint}It has {there}.")


def with_numbers(records: Iterable[dict[str, str]], text: Iterable[str]) -> pd.DataFrame:
    """Make a table whose columns, other than ``text``, are numbers where that loses nothing."""
    table = pd.DataFrame(list(records))
    for name in table.columns.difference(list(text)):
        cells = table[name].mask(table[name].map(is_missing)).dropna()
        if (numbers := _as_numbers(cells)) is not None:
            table[name] = numbers
    return table


def _as_numbers(cells: pd.Series) -> pd.Series | None:
    """Read a column with a decimal point or comma. If both would do, as in "1,234", give None."""
    cells = cells.map(lambda cell: unicodedata.normalize("NFKC", cell))
    has_comma = any("," in cell for cell in cells)
    readings = []
    for thousands, decimal in [(",", "."), (".", ",")] if has_comma else [(",", ".")]:
        plain = cells.map(functools.partial(_plain_number, thousands=thousands, decimal=decimal))
        values = set(plain)
        if all(map(_NUMBER.fullmatch, values)) and len(set(map(float, values))) == len(values):
            readings.append(pd.to_numeric(plain))
    return readings[0] if len(readings) == 1 else None


def _plain_number(cell: str, thousands: str, decimal: str) -> str:
    if re.fullmatch(_GROUPED.format(thousands, decimal), cell):
        cell = re.sub(f"[{thousands} ']", "", cell)
    return "not a number" if thousands in cell else cell.replace(decimal, ".")
