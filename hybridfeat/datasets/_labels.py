"""Labels get other names."""

import difflib
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..io import first_few
from ._names import means_normal


def map_labels(labels: Any, mapping: Mapping[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Give the places of the rows that stay, and their new labels. Those mapped to None go."""
    old = np.asarray(labels).tolist()
    if unknown := [key for key in mapping if key not in set(old)]:
        there = first_few(list(map(repr, sorted(set(old)))), 20)
        raise ValueError(f"There is no label {unknown[0]!r} to map. The labels are {there}.")
    new = [mapping.get(label, label) for label in old]
    rows = [row for row, label in enumerate(new) if label is not None]
    if not rows:
        raise ValueError("The mapping of labels leaves out every image.")
    return np.array(rows), np.array([new[row] for row in rows])


def check_labels_known(labels: Iterable[Any], classes: list[Any]) -> None:
    """Refuse labels that are not among a model's classes, and show how to map them."""
    if unknown := sorted(set(np.asarray(labels).tolist()) - set(classes)):
        guesses = {label: _likeliest(label, classes) for label in unknown}
        pairs = (f"{old}={'' if new is None else new}" for old, new in guesses.items())
        raise ValueError(
            f"The model knows the classes {classes}, but not the labels {unknown}. Map them, as in "
            f"{' '.join(f'--map {shlex.quote(pair)}' for pair in pairs)} or label_map={guesses}. "
            "A label that is mapped to nothing is left out."
        )


def _likeliest(label: Any, classes: list[Any]) -> Any:
    names = {str(name).lower(): name for name in classes}
    if means_normal(label):
        return next(filter(means_normal, classes), None)
    text, sick = str(label).lower(), [name for name in names if not means_normal(name)]
    close = [name for name in sick if name in text] or difflib.get_close_matches(text, sick)
    return names[max(close, key=len)] if close else None
