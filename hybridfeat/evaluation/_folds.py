"""Fit a model on each fold's training rows, and predict the fold's test rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from ..classifiers import SensitivityClassifier
from ..engine import active_client, fitted_parts, sharing_features
from ..folds import Split, fit_grouped
from ..io import Slice
from ..prediction import locate, outlines_lesions, predict_scores
from ._study import Study


def run_folds(
    estimator: Any, study: Study, splits: list[Split], classes: np.ndarray, n_jobs: int | None
) -> Iterator[tuple[Any, pd.DataFrame]]:
    """On a cluster, the first fold runs here: its extraction is spread, and serves the others."""
    if client := active_client():
        with sharing_features(client):
            first = _run_fold(estimator, study, splits[0], classes)
        yield first
        splits = splits[1:]
    tasks = (delayed(_run_fold)(estimator, study, split, classes) for split in splits)
    yield from Parallel(n_jobs, return_as="generator")(tasks)


def _run_fold(
    estimator: Any, study: Study, split: Split, classes: np.ndarray
) -> tuple[Any, pd.DataFrame]:
    train, test = split
    model = fit_grouped(
        estimator, _safe_indexing(study.X, train), study.y[train], study.units[train]
    )
    leaked = np.isin(study.units[test], study.units[train])
    return model, predict_rows(model, study, test, classes).assign(leaked=leaked)


def _without_masks(X: Any) -> Any:
    def strip(item: Any) -> Any:
        return item.without_mask() if isinstance(item, Slice) else item

    if isinstance(X, pd.DataFrame):
        return X.apply(_without_masks)
    if getattr(X, "dtype", None) != np.dtype(object):
        return X
    return X.map(strip) if isinstance(X, pd.Series) else np.frompyfunc(strip, 1, 1)(X)


def held_out_input(study: Study, rows: np.ndarray) -> Any:
    """Give some rows as a model gets them in a test: slices without masks, or scans as they are."""
    X = _safe_indexing(study.X, rows)
    return X if study.has_scans else _without_masks(X)


def predict_rows(
    model: Any, study: Study, rows: np.ndarray, classes: np.ndarray, *, check: bool = False
) -> pd.DataFrame:
    """Give some rows' predictions, indexed by their places. ``check`` marks the unfamiliar ones."""
    table = predict_scores(model, held_out_input(study, rows), classes, check=check).set_axis(rows)
    if chooser := sensitivity_part(model):
        table["threshold"] = chooser.threshold_
    return table


def sensitivity_part(model: Any) -> SensitivityClassifier | None:
    """Give the part of a fitted model that sets its threshold for a sensitivity."""
    parts = fitted_parts(model)
    return next((part for part in parts if isinstance(part, SensitivityClassifier)), None)


def dice_by_patient(models: list[Any], study: Study, tested: pd.DataFrame) -> pd.Series | None:
    """Give the overlap of each patient's held-out outline with the masks, over all their slices.

    ``tested`` has the columns model and group. A patient with no drawn lesion has no Dice.
    """
    if study.images is None or study.has_scans or not all(map(outlines_lesions, models)):
        return None
    images = study.images
    masked = tested[np.array([images[row].mask_source is not None for row in tested.index], bool)]
    counts = []
    for (patient, model), part in masked.groupby(["group", "model"]):
        maps = locate(models[model], held_out_input(study, part.index.to_numpy()))
        for row, heat in zip(part.index, maps, strict=True):
            drawn, found = np.asarray(images[row].mask), heat > 0.5
            counts.append((patient, (drawn & found).sum(), drawn.sum(), found.sum()))
    table = pd.DataFrame(counts, columns=["patient", "both", "drawn", "found"])
    sums = table.groupby("patient").sum().query("drawn > 0")
    return (
        (2 * sums["both"] / (sums["drawn"] + sums["found"])).rename("dice") if len(sums) else None
    )
