"""Results as tables of text, for the terminal and the report alike."""

import textwrap
from collections.abc import Iterable

import pandas as pd

LABELS = {
    "accuracy": "Accuracy (ACC)",
    "balanced_accuracy": "Balanced accuracy",
    "precision": "Precision (PRE)",
    "sensitivity": "Sensitivity (SEN)",
    "specificity": "Specificity (SPE)",
    "f1": "F1",
    "npv": "NPV",
    "auc": "AUC",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
}


def number(name: str, value: float, sign: str = "") -> str:
    """Write a metric: a percentage, or a decimal where that is the custom."""
    if pd.isna(value):
        return "n/a"
    return format(value, f"{sign}.3f" if name in ("auc", "brier") else f"{sign}.1%")


def with_intervals(tables: dict[str, pd.DataFrame], sign: str = "") -> pd.DataFrame:
    """Set tables of value, low and high side by side, as "value (low to high)"."""
    columns = {
        title: {
            LABELS[name]: "n/a"
            if pd.isna(row[0])
            else "{} ({} to {})".format(*(number(name, v, sign) for v in row))
            for name, *row in table.itertuples()
        }
        for title, table in tables.items()
    }
    return pd.DataFrame(columns).fillna("n/a")


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """Write a table whose columns are metrics and counts."""
    columns = {
        LABELS.get(name, name.upper() if len(name) == 2 else name).split(" (")[0]: [
            number(name, v) if name in LABELS else "" if pd.isna(v) else str(v) for v in table[name]
        ]
        for name in table
    }
    return pd.DataFrame(columns, table.index)


def page(title: str, tables: Iterable[pd.DataFrame], notes: Iterable[str]) -> str:
    bullets = "\n".join(
        textwrap.fill(n, 88, initial_indent="- ", subsequent_indent="  ") for n in notes
    )
    return "\n\n".join(
        [textwrap.fill(title, 88), *(table.to_string() for table in tables), bullets]
    ).strip()
