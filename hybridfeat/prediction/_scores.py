"""The one path from a model and its input to labels, scores and the mark of unfamiliar input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..classifiers import Augmented, SensitivityClassifier


def predict_scores(model: Any, X: Any, classes: Any = None) -> pd.DataFrame:
    """Give the column predicted, and ``proba_<class>`` or else ``score_<class>`` if it can.

    ``classes`` may name more classes than the model knows. Those get the lowest possible value.
    """
    classes = model.classes_ if classes is None else classes
    classifier, X = _classifier_and_input(model, X)
    if hasattr(classifier, "predict_proba"):
        prefix, scores, absent = "proba_", np.asarray(classifier.predict_proba(X)), 0.0
    elif hasattr(classifier, "decision_function") and not _scores_pairs(classifier):
        prefix, scores, absent = "score_", np.asarray(classifier.decision_function(X)), -np.inf
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        return pd.DataFrame({"predicted": classifier.predict(X)})
    table = pd.DataFrame(scores.astype(float), columns=model.classes_)
    table = table.reindex(columns=classes, fill_value=absent).add_prefix(prefix)
    table.insert(0, "predicted", _labels(classifier, X, scores))
    return table


def _labels(classifier: Any, X: Any, scores: np.ndarray) -> np.ndarray:
    """Read the labels off the scores where ``predict`` would only repeat the work."""
    if isinstance(classifier, SensitivityClassifier):
        return classifier.labels_for(scores)
    if getattr(classifier, "predicts_likeliest_class", False):
        return classifier.classes_[scores.argmax(1)]
    return classifier.predict(X)


def unwrapped(model: Any) -> Any:
    """Give the model to which a search, or ``Augmented``, leaves all predictions."""
    if hasattr(model, "best_estimator_"):
        return unwrapped(model.best_estimator_)
    return unwrapped(model.estimator_) if isinstance(model, Augmented) else model


def through(steps: Sequence[tuple[str, Any]], X: Any) -> Any:
    """Apply some fitted steps of a pipeline."""
    for _, step in steps:
        X = X if step in (None, "passthrough") else step.transform(X)
    return X


def _classifier_and_input(model: Any, X: Any) -> tuple[Any, Any]:
    """Go down to the estimator that decides, so that labels and scores share one transform."""
    model = unwrapped(model)
    # A pipeline of imbalanced-learn's has steps that only act in fit.
    if isinstance(model, Pipeline) and not hasattr(type(model), "fit_resample"):
        return _classifier_and_input(model[-1], through(model.steps[:-1], X))
    return model, X


def _scores_pairs(classifier: Any) -> bool:
    """Tell whether ``decision_function`` scores pairs of classes, as an SVC can."""
    params = classifier.get_params().items()
    is_pairwise = any(k.endswith("decision_function_shape") and v == "ovo" for k, v in params)
    return is_pairwise and len(classifier.classes_) > 2
