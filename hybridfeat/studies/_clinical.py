"""Clinical columns are checked, and a model that has some is compared with its two halves."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..datasets import as_text, check_spellings
from ..recipes import clinical_alone, clinical_columns, images_alone

BOTH = "both"
_MOST_CATEGORIES = 8  # A column with more, most of which are numbers, is meant as numbers.
_NUMBER = re.compile(r"[-+]?[0-9][0-9., ]*")


def with_baselines(estimator: Any) -> dict[str, Any]:
    """Give the model of the clinical columns alone, that of the images alone, and this one."""
    halves = {"clinical alone": clinical_alone(estimator), "images alone": images_alone(estimator)}
    return halves | {BOTH: estimator}


def check_clinical(estimator: Any, X: Any, y: np.ndarray) -> None:
    """Refuse a clinical column that repeats the label, or that a stray cell has made text."""
    for name in (n for n in clinical_columns(estimator) if n in getattr(X, "columns", ())):
        cells = X[name].astype(object).map(as_text)
        is_label = name in ("label", X.attrs.get("label_column"))
        if is_label or cells.tolist() == list(map(as_text, y)):
            raise ValueError(f"The clinical column {name} is the label itself. Leave it out.")
        if not any(cells):
            raise ValueError(f"The clinical column {name} is empty. Leave it out.")
        if not (is_numeric_dtype(X[name]) or X[name].dtype == "category"):
            _check_categories(name, cells[cells != ""])


def _check_categories(name: str, cells: pd.Series) -> None:
    check_spellings(cells, name)
    is_number = cells.map(lambda cell: _NUMBER.fullmatch(cell) is not None)
    has_decimals = cells[is_number].str.contains("[.,]").any()
    if is_number.mean() > 0.5 and (has_decimals or cells.nunique() > _MOST_CATEGORIES):
        odd = next(iter(cells[~is_number]), None) or next(
            iter(cells[cells.str.contains("[, ]")]), cells.iloc[0]
        )
        raise ValueError(
            f"The clinical column {name} looks like numbers, but it has the text {odd!r}. Write "
            "plain numbers such as 46.5, and leave a cell empty where the value is unknown."
        )
