"""``evaluate``, ``evaluate_fitted`` and ``compare``."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ..datasets import Dataset
from ..evaluation import Study, find_duplicates, positive_class, predict_rows, run_folds
from ..reporting import Comparison, Evaluation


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
        By default, the patients whom the images know. Without any, or where they were only
        guessed from file names, the result says that it is not patient-wise.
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

    Examples
    --------
    >>> from hybridfeat import make_phantoms, make_recipe
    >>> data = make_phantoms(12, n_slices=2, random_state=0)
    >>> evaluate(make_recipe("texture"), data.images, data.target, cv=3).patient_wise
    True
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
    study = Study.of(X, y, groups, own_folds=isinstance(cv, Integral), verbose=verbose)
    classes = np.unique(study.y)
    positive = positive_class(classes, pos_label)
    splits = study.splits(cv, seed)
    settings = {
        "folds": f"{len(splits)}, " + ("stratified" if np.isscalar(cv) else "as given"),
        "random_state": seed,
    }
    evaluations = {}
    for name, estimator in estimators.items():
        running = run_folds(estimator, study, splits, classes, n_jobs)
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
    table = predict_rows(model, study, np.arange(len(study.y)), classes).assign(
        fold=0, leaked=False
    )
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
