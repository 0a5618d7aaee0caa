"""Files are written whole or not at all, and text stays text."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._files import PathLike

if TYPE_CHECKING:
    import pandas as pd

_FORMULA = re.compile(r"(?![-+]?[0-9.]+$)\s*[=+\-@]")


def printable(value: Any) -> Any:
    """Escape the bytes of a file name that are not UTF-8, which no table or page can hold."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def check_writable(path: PathLike) -> None:
    """Refuse a file that could not be written, before the work that it would hold is done."""
    target = Path(path).expanduser().resolve()
    folder = next(parent for parent in target.parents if parent.exists())
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file to write.")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: {folder} is not a writable folder.")
    if target.is_file():
        try:
            target.open("ab").close()
        except PermissionError as error:
            raise PermissionError(_locked(path)) from error


def _locked(path: PathLike) -> str:
    return f"Cannot write {path}: it is read-only, or open in another program such as Excel."


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path that takes the place of ``path`` if the block succeeds.

    An existing file keeps its permissions, and a link stays a link. If the file is locked by then,
    the new content is kept beside it, and the error says where.
    """
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    tag, ending = uuid.uuid4().hex, "".join(Path(path).suffixes[-2:])
    temporary = target.with_name(f".{tag}{ending}")
    try:
        if target.is_file():
            temporary.touch(0o600)
        yield temporary
        if target.is_file():
            shutil.copymode(target, temporary)
        try:
            temporary.replace(target)
        except PermissionError as error:
            rescued = temporary.rename(target.with_stem(f"{target.stem}.{tag[:6]}"))
            raise PermissionError(f"{_locked(path)} The result is in {rescued}.") from error
    finally:
        temporary.unlink(missing_ok=True)


def write_text(text: str, path: PathLike) -> None:
    with replacing(path) as temporary:
        temporary.write_text(printable(text), encoding="utf-8")


def write_csv(table: pd.DataFrame, path: PathLike, *, for_excel: bool = False) -> None:
    """Write a table, with an apostrophe before text that a spreadsheet would run as a formula.

    ``for_excel`` begins the file with the mark by which Excel knows UTF-8, if it needs one.
    """
    safe = table.copy(deep=False)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufc":
            safe.isetitem(place, table.iloc[:, place].map(_as_text))
    safe = safe.rename(columns=_as_text)
    needs_mark = for_excel and not safe.to_csv().isascii()
    with replacing(path) as temporary:
        safe.to_csv(temporary, index=False, encoding="utf-8-sig" if needs_mark else "utf-8")


def _as_text(value: Any) -> Any:
    return printable(f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value)
