"""``evaluate``, ``evaluate_fitted`` and ``compare``."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from .._engine.cluster import active_client, sharing_features
from .._routing import fit_grouped
from .._splits import Split
from .._walk import last_step
from ..datasets import Dataset
from ..io import Slice
from ._duplicates import find_duplicates
from ._results import Comparison, Evaluation
from ._study import Study, positive_class


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 10,
    random_state: int | None = 0,
    pos_label: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate a classifier so that no patient, and no copy of an image, is on both sides.

    The same holds for the searches, calibrations and validations inside the estimator.

    Parameters
    ----------
    estimator : classifier
        It is cloned for each fold.
    X : images, or a table with or without a column of images
    y : labels
    groups : patient ids, optional
        Without them, the result says that it is not patient-wise.
    cv : int, splitter or list of (train, test)
        A count gives stratified folds. With the user's own splits, test images whose patient or
        copy is in training are left out of ``metrics``, and counted in ``as_given``.
    random_state : int
        Seeds the folds and the intervals.
    pos_label : optional
        The positive one of two classes. By default the tumour one, going by its name.
    n_jobs : int, optional
        Folds to run at once. One fold already uses all cores.
    verbose : bool
        Show progress.
    """
    options = {"groups": groups, "cv": cv, "random_state": random_state, "pos_label": pos_label}
    return compare({"": estimator}, X, y, **options, n_jobs=n_jobs, verbose=verbose).evaluations[""]


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 10,
    random_state: int | None = 0,
    pos_label: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Evaluate named estimators on the same folds. The parameters are those of ``evaluate``."""
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError("estimators must be a dict from names to one or more estimators.")
    seed = _seed(random_state)
    study = Study.of(X, y, groups, verbose=verbose)
    classes = np.unique(study.y)
    positive = positive_class(classes, pos_label)
    splits = study.splits(cv, seed)
    settings = {
        "folds": f"{len(splits)}, " + ("stratified" if np.isscalar(cv) else "as given"),
        "random_state": seed,
    }
    evaluations = {}
    for name, estimator in estimators.items():
        running = _run_folds(estimator, study, splits, classes, n_jobs)
        models, frames = zip(
            *tqdm(running, name, len(splits), leave=False, unit="fold", disable=not verbose),
            strict=True,
        )
        table = pd.concat(frame.assign(fold=fold) for fold, frame in enumerate(frames))
        evaluations[name] = Evaluation(
            study, table, classes, positive, estimator, list(models), settings
        )
    return Comparison(evaluations)


def evaluate_fitted(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    training: Dataset | None = None,
    random_state: int | None = 0,
    pos_label: Any = None,
) -> Evaluation:
    """Score a trained classifier on an outside data set.

    Given the ``training`` data set, images that share a patient id or a copy with it are left out
    of ``metrics``, and counted in ``as_given``. The other parameters are those of ``evaluate``.
    """
    check_is_fitted(model)
    study, classes = Study.of(X, y, groups), np.asarray(model.classes_)
    if unknown := sorted(set(study.y.tolist()) - set(classes.tolist())):
        raise ValueError(
            f"The model knows the classes {classes.tolist()}, but not the labels {unknown}. "
            "Rename them to match."
        )
    positive = positive_class(classes, pos_label)
    table = _predict(model, study, np.arange(len(study.y)), classes).assign(fold=0, leaked=False)
    if training is None:
        study.notes.append("Overlap with the model's training data was not checked.")
    else:
        table["leaked"] = _seen_in(training, study)
    settings = {
        "folds": "none: a trained model on an outside data set",
        "random_state": _seed(random_state),
    }
    return Evaluation(study, table, classes, positive, model, [model], settings)


def _seed(random_state: int | None) -> int:
    """Draw a seed if none is given, so that the report can state it."""
    return int(np.random.default_rng().integers(2**31)) if random_state is None else random_state


def _seen_in(training: Dataset, study: Study) -> np.ndarray:
    seen = np.zeros(len(study.y), bool)
    if study.images is not None:
        copies = find_duplicates([*training.images, *study.images])
        seen |= np.isin(copies[len(training) :], copies[: len(training)])
    if training.groups is not None and study.groups is not None:
        seen |= np.isin(study.groups.astype(str), training.groups.astype(str))
    return np.isin(study.units, study.units[seen])


def _run_folds(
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
    return model, _predict(model, study, test, classes).assign(leaked=leaked)


def _without_masks(X: Any) -> Any:
    def strip(item: Any) -> Any:
        return item.without_mask() if isinstance(item, Slice) else item

    if isinstance(X, pd.DataFrame):
        return X.apply(_without_masks)
    if getattr(X, "dtype", None) != np.dtype(object):
        return X
    return X.map(strip) if isinstance(X, pd.Series) else np.frompyfunc(strip, 1, 1)(X)


def _predict(model: Any, study: Study, rows: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """Predict some rows. The model does not get their masks."""
    model, X = last_step(model, _without_masks(_safe_indexing(study.X, rows)))
    table = pd.DataFrame({"predicted": model.predict(X)}, rows)
    if hasattr(model, "predict_proba"):
        prefix, scores, absent = "proba", np.asarray(model.predict_proba(X)), 0.0
    elif hasattr(model, "decision_function"):
        prefix, scores, absent = "score", np.asarray(model.decision_function(X)), -np.inf
        if (
            any(
                k.endswith("decision_function_shape") and v == "ovo"
                for k, v in model.get_params().items()
            )
            and len(classes) > 2
        ):
            return table  # these scores belong to pairs of classes
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        return table
    known = pd.DataFrame(scores.astype(float), rows, model.classes_).reindex(
        columns=classes, fill_value=absent
    )
    return pd.concat([table, known.add_prefix(f"{prefix}_")], axis=1)
