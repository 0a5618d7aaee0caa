"""Metrics for each site, sex or scanner, and the table that describes the cohort."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..datasets import as_text, check_spellings, find_column
from ._intervals import metric_table
from ._metrics import Outcomes
from ._study import Study

_MOST_CODES = 10  # A column of numbers with more values than this is a measurement.
_MOST_SUBGROUPS = 50
_UNKNOWN = "unknown"
_ALWAYS_DESCRIBED = re.compile(r"(?i)^(patient.?s?.?)?(age|sex|gender)($|[\W_])")


def add_subgroups(study: Study, by: Any) -> None:
    """Note the columns that divide the rows: names of columns of ``X``, or their values."""
    if by is None:
        return
    is_names = isinstance(by, list | tuple) and len(by) != len(study.y)
    if isinstance(by, str) or is_names:
        if study.frame.empty:
            raise ValueError(
                f'X has no column {by!r}. Pass the values, as in by=data.frame["site"].'
            )
        by = study.frame[[find_column(study.frame, n, "X") for n in (by if is_names else [by])]]
    elif not isinstance(by, pd.DataFrame):
        by = pd.DataFrame({getattr(by, "name", None) or "subgroup": np.asarray(by, object)})
    if len(by) != len(study.y):
        raise ValueError(f"by has {len(by)} rows, but X has {len(study.y)}.")
    columns = by.reset_index(drop=True).infer_objects().rename(columns=str)
    for name in columns:
        if (count := _subgroup_names(columns[name]).nunique()) > _MOST_SUBGROUPS:
            raise ValueError(f"The column {name} has {count} values: too many for subgroups.")
    study.frame, study.by = study.frame.assign(**columns), tuple(columns)


def _is_measurement(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and values.nunique() > _MOST_CODES


def _subgroup_names(values: pd.Series) -> pd.Series:
    """Give each row's subgroup. A measurement, such as age, is halved at its median."""
    if _is_measurement(values):
        middle = values.median()
        halves = {True: f"up to {middle:g}", False: f"over {middle:g}"}
        return (values <= middle).map(halves).mask(values.isna(), _UNKNOWN)
    names = values.astype(object).map(as_text)
    check_spellings(names, str(values.name))
    return names.replace("", _UNKNOWN)


def subgroup_table(study: Study, rows: np.ndarray, o: Outcomes, seed: int) -> pd.DataFrame:
    """Give value, low and high, and the size, indexed by column, subgroup and metric.

    ``rows`` gives the place in the study of each of the outcomes.
    """
    tables = {}
    for column in study.by:
        names = _subgroup_names(study.frame[column]).to_numpy()[rows]
        for name in sorted(set(names)):
            own = names == name
            tables[column, name] = metric_table(o[own], seed).assign(n=len(set(rows[own])))
    return pd.concat(tables, names=["column", "subgroup", "metric"])


def cohort_table(study: Study, clinical: Iterable[str]) -> pd.DataFrame:
    """Describe all the patients, and those of each class, in text.

    A patient counts once in a class, with the values of their first row in it.
    """
    usual = [name for name in study.frame if _ALWAYS_DESCRIBED.search(str(name))]
    frame = study.frame.reindex(range(len(study.y)))[
        list(dict.fromkeys([*clinical, *usual, *study.by]))
    ]
    owners = pd.Series(study.groups if study.patient_wise else np.arange(len(study.y)))
    titles = {c: f"Class {c}" if str(c).isdecimal() else str(c) for c in np.unique(study.y)}
    parts = [("All", owners), *((title, owners[study.y == c]) for c, title in titles.items())]
    table = []
    for _, own in parts:
        cells = {"Patients": f"{own.nunique():,}"} if study.patient_wise else {}
        if study.unit != "patient":
            cells[f"{study.unit.capitalize()}s"] = f"{len(own):,}"
        for name in frame:
            cells |= _describe(frame[name], own.drop_duplicates().index)
        table.append(cells)
    return pd.DataFrame(table, [title for title, _ in parts]).T


def _describe(column: pd.Series, rows: pd.Index) -> dict[str, str]:
    values, name = column[rows], column.name
    if _is_measurement(column):
        low, middle, high = values.astype(float).quantile([0.25, 0.5, 0.75])
        text = f"{middle:.4g} ({low:.4g} to {high:.4g})" if values.notna().any() else "n/a"
        gaps = {f"{name}: {_UNKNOWN}": _share(values.isna())} if column.isna().any() else {}
        return {f"{name}, median (quartiles)": text} | gaps
    names = column.astype(object).map(as_text).replace("", _UNKNOWN)
    return {f"{name}: {value}": _share(names[rows] == value) for value in sorted(set(names))}


def _share(marks: pd.Series) -> str:
    return f"{marks.sum()} ({marks.mean():.0%})"
