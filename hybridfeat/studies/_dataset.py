"""Studies of a whole ``Dataset``, with the patients and splits that it brings."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..datasets import Dataset, as_text, check_labels_known, find_column, split_of
from ..evaluation import Study, find_duplicates
from ..folds import fit_grouped
from ..recipes import clinical_columns
from ..reporting import Audit, Comparison, Evaluation
from ._clinical import BOTH, check_clinical, with_baselines
from ._evaluate import compare, evaluate_fitted, positive_number
from ._slice_means import for_scans

_FOLDS_FOR_SCANS, _FOLDS_FOR_SLICES = 5, 3  # These are for a score that goes with training.


def audit(dataset: Dataset, *, verbose: bool = False) -> Audit:
    """Look for copies, conflicting labels, leaks between given splits or folds, and shortcuts."""
    if not isinstance(dataset, Dataset):
        raise TypeError(f"audit takes the result of load_dataset, got {type(dataset).__name__}.")
    splits = dataset.frame.filter(["split", "fold"]).dropna(axis=1, how="all")
    copies = find_duplicates(dataset.images, verbose=verbose)
    return Audit(list(dataset.images), dataset.target, dataset.groups, splits, copies)


def column_named(data: Dataset, name: str) -> str:
    """Give the frame's own name for a column, whichever letter case it was asked for in."""
    return find_column(list(data.frame.dropna(axis=1, how="all")), name.strip(), "The data")


def grouped_by(data: Dataset, column: str | None) -> Dataset:
    """Take the patients from another column of the frame."""
    if column is None:
        return data
    patients = data.frame[column_named(data, column)]
    if empty := int((patients.map(as_text) == "").sum()):
        raise ValueError(f"The column {patients.name!r} is empty for {empty} images. Fill it in.")
    return replace(data, groups=patients.to_numpy())


def check_labelled(data: Dataset) -> None:
    if data.target is None:
        raise ValueError(
            "The data has no labels. Put the images in class folders, list them in a manifest, "
            "or name a spreadsheet and its column with --table and --label."
        )


def _in_test_split(data: Dataset) -> np.ndarray:
    """Mark the test split, if the data has one beside other images."""
    tested = (data.frame["split"].map(split_of) == "test").to_numpy()
    return tested & ~tested.all()


def without_test_split(data: Dataset) -> Dataset:
    if count := (tested := _in_test_split(data)).sum():
        warnings.warn(f"The {count} images of the test split are left out.", stacklevel=2)
    return data[~tested]


def _inputs(data: Dataset, estimators: Sequence[Any]) -> np.ndarray | pd.DataFrame:
    return data.inputs([name for estimator in estimators for name in clinical_columns(estimator)])


def fit_dataset(estimator: Any, data: Dataset) -> Any:
    """Fit a clone on all of a data set, with patients and copies kept together in inner folds."""
    check_labelled(data)
    study = Study.of(_inputs(data, [estimator]), data.target, data.groups)
    check_clinical(estimator, study.X, study.y)
    return fit_grouped(estimator, study.X, study.y, study.units)


def train_dataset(
    estimator: Any, data: Dataset, *, scores: bool = True, **options: Any
) -> tuple[Any, Dataset, Evaluation | None]:
    """Fit on all but a test split, and score on that split or else in a few folds.

    Gives the model, its training data and the score. If the data is too small to be scored, a
    warning says so, and the score is None.
    """
    check_labelled(training := without_test_split(data))
    positive_number(np.unique(training.frame["label"]), options.get("pos_label"), [estimator])
    model, tested, result = fit_dataset(estimator, training), data[_in_test_split(data)], None
    try:
        if scores and len(tested):
            result = _score_fitted(model, training, tested, **options)
            result.settings["folds"] = "the test split"
        elif scores:
            result = _score_in_folds(estimator, training, options)
    except ValueError as error:  # The model itself was fitted, and must not be lost.
        warnings.warn(f"The model could not be scored. {error}", stacklevel=2)
    return model, training, result


def _score_in_folds(estimator: Any, data: Dataset, options: dict[str, Any]) -> Evaluation:
    count = _FOLDS_FOR_SCANS if "image" in data.frame else _FOLDS_FOR_SLICES
    X = _inputs(data, [estimator])
    return compare(
        {"": estimator}, X, data.target, groups=data.groups, cv=count, repeats=1, **options
    )[""]


def _score_fitted(model: Any, training: Dataset, test: Dataset, **options: Any) -> Evaluation:
    options.pop("verbose", None)
    X = _inputs(test, [model])
    return evaluate_fitted(model, X, test.target, groups=test.groups, training=training, **options)


def evaluate_dataset(
    estimators: Mapping[str, Any],
    data: Dataset,
    *,
    folds: str | int | None = None,
    repeats: int | None = None,
    test: Dataset | None = None,
    by: Sequence[str] = (),
    **options: Any,
) -> Evaluation | Comparison:
    """Score ``test``, or ``folds`` (a count or a column), or the test split, or ten folds."""
    check_labelled(data)
    tested, (first, *others) = data if test is None else test, estimators.values()
    is_mixed = bool(clinical_columns(first)) and not others
    estimators = with_baselines(first) if is_mixed else estimators
    options["by"] = tested.frame[[column_named(tested, name) for name in by]] if by else None
    if test is not None:
        if folds is not None or repeats is not None:
            raise ValueError("Give either folds or a test set, not both.")
        result = _test_outside(estimators, data, test, options)
    else:
        if folds is None:
            folds = "split" if _in_test_split(data).any() else 10
        cv = int(folds) if str(folds).isdecimal() else data.frame[column_named(data, str(folds))]
        X = _inputs(data, list(estimators.values()))
        result = compare(
            estimators, X, data.target, groups=data.groups, cv=cv, repeats=repeats, **options
        )
    for evaluation in result.evaluations.values():
        _tell_about(tested, evaluation)
    if is_mixed:
        result.main = BOTH
    return result if others or is_mixed else next(iter(result.evaluations.values()))


def _test_outside(
    estimators: Mapping[str, Any], data: Dataset, test: Dataset, options: dict[str, Any]
) -> Comparison:
    check_labelled(test)
    check_labels_known(test.frame["label"], sorted(set(data.frame["label"])))
    if "image" in data.frame:
        scans = [*data.images, *test.images]
        estimators = {name: for_scans(one, scans) for name, one in estimators.items()}
    models = {name: fit_dataset(estimator, data) for name, estimator in estimators.items()}
    return Comparison({name: _score_fitted(m, data, test, **options) for name, m in models.items()})


def _tell_about(data: Dataset, result: Evaluation) -> None:
    """Give a result what only the data set knows: its columns, and who was left out."""
    result.settings["data"] = " ".join(data.notes)
    result.study.frame = data.frame
    result.notes += [
        f"Left out {what}: {len(names)}."
        for what, names in data.left_out.items()
        if re.match("scans|patients|cases|those", what)
    ]
