"""Columns of a table become numbers. A gap, or a category that is new, becomes NaN."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..io import first_few

Categories = dict[str, list[str] | None]  # Each column has its categories, or None for numbers.


def learn_categories(X: Any, names: Sequence[str]) -> Categories:
    """Settle which columns are numbers, and which categories the others have."""
    found: Categories = {}
    for name in names:
        if name in ("label", getattr(X, "attrs", {}).get("label_column")):
            raise ValueError(f"The clinical column {name!r} is the label itself. Leave it out.")
        cells = _column(X, name).dropna()
        is_numeric = cells.dtype != "category" and all(isinstance(cell, Real) for cell in cells)
        found[name] = None if is_numeric else sorted({_as_text(cell) for cell in cells} - {""})
    return found


def clinical_names(categories: Categories) -> dict[str, str]:
    """Give the name of each output column, with the table's column that it comes from."""
    return {
        f"clinical_{name}{suffix}": name
        for name, own in categories.items()
        for suffix in ([""] if own is None else [f"={category}" for category in own])
    }


def clinical_values(X: Any, categories: Categories) -> np.ndarray:
    """Give a column for each number, and one of 0 and 1 for each category."""
    return np.column_stack(
        [
            _numbers(_column(X, name)) if own is None else _one_hot(_column(X, name), own)
            for name, own in categories.items()
        ]
    )


def _column(X: Any, name: str) -> pd.Series:
    if not isinstance(X, pd.DataFrame):
        raise ValueError(
            f"The model reads the clinical column {name!r}, so X must be a DataFrame with that "
            "column and a column of scans, such as a data set's .frame."
        )
    if (count := list(X.columns).count(name)) != 1:
        raise ValueError(
            f"The model reads the clinical column {name!r}, but X has {count or 'none'} of that "
            f"name. Its columns are {first_few(list(map(str, X.columns)), 30)}."
        )
    return X[name]


def _as_text(cell: Any) -> str:
    """Write a category in one way: a table with a gap reads the code 2 as 2.0."""
    is_whole = isinstance(cell, float | np.floating) and cell.is_integer()
    return str(int(cell) if is_whole else cell).strip()


def _numbers(cells: pd.Series) -> np.ndarray:
    values = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
    if wrong := [cell for cell in cells[~np.isfinite(values)].dropna() if _as_text(cell)]:
        raise ValueError(
            f"The clinical column {cells.name!r} must hold finite numbers, but it has "
            f"{wrong[0]!r}. Correct that cell, or leave it empty."
        )
    return values


def _one_hot(cells: pd.Series, categories: list[str]) -> np.ndarray:
    texts = np.array(["" if pd.isna(cell) else _as_text(cell) for cell in cells], object)
    matches = texts[:, None] == np.array(categories, object)
    if new := sorted(set(texts) - {"", *categories}):
        warnings.warn(
            f"The clinical column {cells.name!r} has {first_few(new)}, which training did not "
            f"have. That counts as a gap. The model knows {first_few(categories)}.",
            stacklevel=1,
        )
    return np.where(matches.any(1, keepdims=True), matches, np.nan)
