"""Results as tables of text, for the terminal and the report alike."""

import textwrap
from collections.abc import Iterable, Sequence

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
    return format(value, f"{sign}z.3f" if name in ("auc", "brier") else f"{sign}z.1%")


def amount(count: float) -> str:
    """Write a count. A mean of repeats may not be whole."""
    return "" if pd.isna(count) else f"{count:.1f}".removesuffix(".0")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Sequence[str], word: str = "and") -> str:
    """Write ``a, b and c``."""
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def interval(name: str, row: pd.Series, sign: str = "") -> str:
    """Write a metric's value, low and high as "value (low to high)"."""
    if pd.isna(row["value"]):
        return "n/a"
    return "{} ({} to {})".format(*(number(name, row[k], sign) for k in ("value", "low", "high")))


def with_intervals(tables: dict[str, pd.DataFrame], sign: str = "") -> pd.DataFrame:
    """Set tables of value, low and high side by side."""
    columns = {
        title: {LABELS[name]: interval(name, row, sign) for name, row in table.iterrows()}
        for title, table in tables.items()
    }
    return pd.DataFrame(columns).fillna("n/a")


def plain(table: pd.DataFrame) -> pd.DataFrame:
    """Write a table whose columns are metrics and counts."""
    columns = {
        LABELS.get(name, name.upper() if len(name) == 2 else name).split(" (")[0]: [
            number(name, v) if name in LABELS else amount(v) for v in table[name]
        ]
        for name in table
    }
    return pd.DataFrame(columns, table.index)


def page(paragraphs: Iterable[str], tables: dict[str, pd.DataFrame], notes: Iterable[str]) -> str:
    """Set out paragraphs, tables under their titles, and a list of notes."""
    bullets = "\n".join(
        textwrap.fill(n, 88, initial_indent="- ", subsequent_indent="  ") for n in notes
    )
    blocks = [f"{title}\n{table.to_string()}".lstrip("\n") for title, table in tables.items()]
    return "\n\n".join(
        [*(textwrap.fill(text, 88) for text in paragraphs), *blocks, bullets]
    ).strip()
