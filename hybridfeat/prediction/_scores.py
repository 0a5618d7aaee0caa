"""The one path from a model and its input to labels and scores."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline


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
    # Our classifiers say so where predict would only repeat the work of predict_proba.
    if getattr(classifier, "predicts_likeliest_class", False):
        table.insert(0, "predicted", classifier.classes_[scores.argmax(1)])
    else:
        table.insert(0, "predicted", classifier.predict(X))
    return table


def _classifier_and_input(model: Any, X: Any) -> tuple[Any, Any]:
    """Go down to the estimator that decides, so that labels and scores share one transform."""
    if hasattr(model, "best_estimator_"):
        return _classifier_and_input(model.best_estimator_, X)
    # A pipeline of imbalanced-learn's has steps that only act in fit.
    if isinstance(model, Pipeline) and not hasattr(type(model), "fit_resample"):
        for _, step in model.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return _classifier_and_input(model[-1], X)
    return model, X


def _scores_pairs(classifier: Any) -> bool:
    """Tell whether ``decision_function`` scores pairs of classes, as an SVC can."""
    params = classifier.get_params().items()
    is_pairwise = any(k.endswith("decision_function_shape") and v == "ovo" for k, v in params)
    return is_pairwise and len(classifier.classes_) > 2
