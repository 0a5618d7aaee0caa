"""``evaluate``, ``evaluate_fitted`` and ``compare``."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples, check_is_fitted
from tqdm.auto import tqdm

from ..classifiers import SensitivityClassifier
from ..datasets import Dataset, check_labels_known, map_labels, without_date
from ..engine import parts_with
from ..evaluation import (
    Study,
    add_subgroups,
    find_duplicates,
    plan_folds,
    predict_rows,
    run_folds,
)
from ..folds import check_labels, positive_class
from ..prediction import why_unchecked
from ..recipes import clinical_columns
from ..reporting import Comparison, Evaluation
from ..scans import LeftOutWarning
from ._clinical import BOTH, check_clinical, with_baselines
from ._slice_means import for_scans


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 10,
    repeats: int | None = None,
    by: Any = None,
    random_state: int | None = 0,
    pos_label: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Evaluation:
    """Cross-validate a classifier so that no patient, and no copy of an image, is on both sides.

    The same holds for the searches, calibrations and validations inside the estimator. A scan
    model with clinical columns is also compared with the clinical columns alone and with the images
    alone, in the result's ``comparison``.

    Parameters
    ----------
    estimator : classifier
        It is cloned for each fold.
    X : images, or a table with or without a column of images
    y : labels
    groups : patient ids, optional
        By default, the patients whom the images know. Without any, or where they were only
        guessed from file names, the result says that it is not patient-wise.
    cv : int, splitter, list of (train, test), or a name for each row's fold
        A count gives stratified folds. With the user's own splits, test images whose patient or
        copy is in training are left out of ``metrics``, and counted in ``as_given``.
    repeats : int, optional
        How often a count of folds is dealt anew. By default three times for the whole scans of
        under 200 patients, and otherwise once. The metrics are means of the repeats.
    by : str, list of str, Series or DataFrame, optional
        Columns of ``X``, or a value for each row, such as the site. ``subgroups`` then has the
        metrics for each value.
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
    is_mixed = bool(clinical_columns(estimator))
    comparison = compare(
        with_baselines(estimator) if is_mixed else {"": estimator},
        X,
        y,
        groups=groups,
        cv=cv,
        repeats=repeats,
        by=by,
        random_state=random_state,
        pos_label=pos_label,
        n_jobs=n_jobs,
        verbose=verbose,
    )
    if not is_mixed:
        return comparison[""]
    comparison.main, comparison[BOTH].comparison = BOTH, comparison
    return comparison[BOTH]


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = 10,
    repeats: int | None = None,
    by: Any = None,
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
    add_subgroups(study, by)
    classes = np.unique(study.y)
    positive = positive_number(classes, pos_label, estimators.values())
    plan = plan_folds(study, cv, repeats, seed)
    settings = {"folds": plan.description, "random_state": seed}
    for estimator in estimators.values():
        check_clinical(estimator, X, study.y)
    if study.images and study.has_scans:
        estimators = {name: for_scans(one, study.images) for name, one in estimators.items()}
    evaluations = {}
    for name, estimator in estimators.items():
        running = run_folds(estimator, study, plan.splits, classes, n_jobs)
        bar = tqdm(running, name, len(plan.splits), leave=False, unit="fold", disable=not verbose)
        with warnings.catch_warnings():
            # The result's notes say once what ScanFeatures would warn of in every fold.
            warnings.filterwarnings("ignore", category=LeftOutWarning)
            models, frames = zip(*bar, strict=True)
        table = pd.concat(
            frame.assign(model=i, fold=plan.names[i], repeat=plan.repeats[i])
            for i, frame in enumerate(frames)
        )
        table = table if any(plan.repeats) else table.drop(columns="repeat")
        result = Evaluation(study, table, classes, positive, estimator, list(models), settings)
        evaluations[name] = _with_notes_of_models(result)
    return Comparison(evaluations)


def evaluate_fitted(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    training: Dataset | None = None,
    label_map: Mapping[Any, Any] | None = None,
    by: Any = None,
    random_state: int | None = 0,
    pos_label: Any = None,
) -> Evaluation:
    """Score a trained classifier on an outside data set.

    Parameters
    ----------
    training : Dataset, optional
        The model's training data. Images that share a patient id or a copy with it are left out
        of ``metrics``, and counted in ``as_given``.
    label_map : dict, optional
        The model's names for the labels, such as ``{"glioma_tumor": "glioma"}``. A label that is
        mapped to None is left out.
    X, y, groups, by, random_state, pos_label
        As for ``evaluate``.
    """
    check_is_fitted(model)
    if label_map:
        count = _num_samples(X)
        rows, y = map_labels(check_labels(y, count), label_map)
        X, groups, by = (_some_rows(values, rows, count) for values in (X, groups, by))
    study, classes = Study.of(X, y, groups), np.asarray(model.classes_)
    add_subgroups(study, by)
    check_labels_known(study.y, classes.tolist())
    positive = positive_number(classes, pos_label, [model])
    table = predict_rows(model, study, np.arange(len(study.y)), classes, check=True)
    table = table.assign(model=0, fold=0, leaked=False)
    if reason := why_unchecked(model):
        study.notes.append(reason)
    if training is None:
        study.notes.append("Overlap with the model's training data was not checked.")
    else:
        table["leaked"] = _seen_in(training, study)
    settings = {
        "folds": "none: a trained model on an outside data set",
        "random_state": _seed(random_state),
    }
    if training is not None:
        patients = "" if training.groups is None else f" of {len(set(training.groups)):,} patients"
        settings["trained on"] = (
            f"{len(training):,} {'scans' if study.has_scans else 'images'}{patients}"
        )
    result = Evaluation(study, table, classes, positive, model, [model], settings)
    result.is_outside = True
    return _with_notes_of_models(result)


def _some_rows(values: Any, rows: np.ndarray, count: int) -> Any:
    has_rows = not (values is None or isinstance(values, str)) and len(values) == count
    return _safe_indexing(values, rows) if has_rows else values


def positive_number(classes: np.ndarray, chosen: Any, models: Iterable[Any]) -> int | None:
    """Give the positive class's number. A threshold must be for the class that is reported."""
    everything = (part for model in models for part in (model, *model.get_params().values()))
    parts = [part for part in everything if isinstance(part, SensitivityClassifier)]
    if len(classes) > 2 and (parts or chosen is not None):
        raise ValueError(
            f"{'A sensitivity' if parts else f'pos_label={chosen!r}'} needs two classes, but there "
            f"are {len(classes)}. Merge some with --map OLD=NEW, or with Dataset.relabel."
        )
    own = {positive_class(classes, part.pos_label) for part in parts}
    numbers = own if own and chosen is None else own | {positive_class(classes, chosen)}
    if len(numbers) > 1:
        raise ValueError(
            "The threshold is set for another positive class. Give both one pos_label."
        )
    return numbers.pop()


def _with_notes_of_models(result: Evaluation) -> Evaluation:
    """Add what the models left out. The folds' notes differ only in their counts."""
    alike = defaultdict(list)
    for part in (part for model in result.models for part in parts_with(model, "notes_")):
        for note in part.notes_:
            alike[re.sub("[0-9]+", "", note)].append(note)
    folds = len(result.models)
    for first, *others in alike.values():
        where = f" This happened in {1 + len(others)} of {folds} folds." if folds > 1 else ""
        result.notes.append(first + where)
    return result


def _seed(random_state: int | None) -> int:
    """Draw a seed if none is given, so that the report can state it."""
    return int(np.random.default_rng().integers(2**31)) if random_state is None else random_state


def _seen_in(training: Dataset, study: Study) -> np.ndarray:
    seen = np.zeros(len(study.y), bool)
    if study.images is not None:
        copies = find_duplicates([*training.images, *study.images])
        seen |= np.isin(copies[len(training) :], copies[: len(training)])
    if training.groups is not None and study.groups is not None:
        seen |= np.isin(_undated(study.groups), _undated(training.groups))
    return np.isin(study.units, study.units[seen])


def _undated(patients: np.ndarray) -> list[str]:
    """A table's id and its scan's dated folder name one patient."""
    return [without_date(str(patient)) for patient in patients]
