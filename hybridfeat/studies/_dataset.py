"""Studies of a whole ``Dataset``, with the patients and splits that it brings."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..datasets import Dataset, split_of
from ..evaluation import Study, find_duplicates
from ..folds import Split, fit_grouped
from ..reporting import Audit, Comparison, Evaluation
from ._evaluate import compare, evaluate_fitted


def audit(dataset: Dataset, *, verbose: bool = False) -> Audit:
    """Look for copies, conflicting labels, leaks between given splits or folds, and shortcuts."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"audit takes the result of load_dataset, got {type(dataset).__name__}.")
    splits = dataset.frame.filter(["split", "fold"]).dropna(axis=1, how="all")
    copies = find_duplicates(dataset.images, verbose=verbose)
    return Audit(list(dataset.images), dataset.target, dataset.groups, splits, copies)


def _column(data: Dataset, name: str) -> pd.Series:
    columns = data.frame.dropna(axis=1, how="all")
    if (name := name.strip().lower()) not in columns:
        raise ValueError(f"The data has no column {name!r}. It has {', '.join(columns)}.")
    if empty := int((columns[name].isna() | (columns[name] == "")).sum()):
        raise ValueError(f"The column {name!r} is empty for {empty} images. Fill it in.")
    return columns[name]


def grouped_by(data: Dataset, column: str | None) -> Dataset:
    """Take the patients from another column of the frame."""
    return data if column is None else replace(data, groups=_column(data, column).to_numpy())


def given_splits(data: Dataset, column: str) -> list[Split]:
    """A column with a test split gives that one split. Any other gives a fold for each value."""
    values = _column(data, column)
    test = (values.map(split_of) == "test").to_numpy()
    tests = [test] if test.any() else [(values == v).to_numpy() for v in np.unique(values)]
    if tests[0].all():
        raise ValueError(f"The column {column!r} has one value, which leaves nothing to train on.")
    return [(np.flatnonzero(~t), np.flatnonzero(t)) for t in tests]


def check_labelled(data: Dataset) -> None:
    if data.target is None:
        raise ValueError(
            "The data has no labels. Put the images in class folders, or list them in a manifest."
        )


def _in_test_split(data: Dataset) -> np.ndarray:
    """Mark the test split, if the data has one beside other images."""
    tested = (data.frame["split"].map(split_of) == "test").to_numpy()
    return tested & ~tested.all()


def without_test_split(data: Dataset) -> Dataset:
    if count := (tested := _in_test_split(data)).sum():
        warnings.warn(f"The {count} images of the test split are left out.", stacklevel=2)
    return data[~tested]


def fit_dataset(estimator: Any, data: Dataset) -> Any:
    """Fit a clone on all of a data set, with patients and copies kept together in inner folds."""
    check_labelled(data)
    study = Study.of(data.images, data.target, data.groups)
    return fit_grouped(estimator, data.images, study.y, study.units)


def evaluate_dataset(
    estimators: Mapping[str, Any],
    data: Dataset,
    *,
    folds: str | int | None = None,
    test: Dataset | None = None,
    verbose: bool = False,
    **options: Any,
) -> Evaluation | Comparison:
    """Score ``test``, or ``folds`` (a count or a column), or the test split, or ten folds."""
    check_labelled(data)
    if test is not None:
        if folds is not None:
            raise ValueError("Give either folds or a test set, not both.")
        check_labelled(test)
        result = Comparison(
            {
                name: evaluate_fitted(
                    fit_dataset(estimator, data),
                    test.images,
                    test.target,
                    groups=test.groups,
                    training=data,
                    **options,
                )
                for name, estimator in estimators.items()
            }
        )
    else:
        if folds is None:
            folds = "split" if _in_test_split(data).any() else 10
        cv = int(folds) if str(folds).isdecimal() else given_splits(data, str(folds))
        result = compare(
            estimators,
            data.images,
            data.target,
            groups=data.groups,
            cv=cv,
            verbose=verbose,
            **options,
        )
    for evaluation in result.evaluations.values():
        evaluation.settings["data"] = " ".join(data.notes)
    return result if len(estimators) > 1 else next(iter(result.evaluations.values()))
