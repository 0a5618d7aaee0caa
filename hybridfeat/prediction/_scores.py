"""The one path from a model and its input to labels, scores and the mark of unfamiliar input."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..classifiers import Augmented, SensitivityClassifier
from ..io import images_in
from ..recipes import Recipe


def predict_scores(model: Any, X: Any, classes: Any = None, *, check: bool = False) -> pd.DataFrame:
    """Give the column predicted, and ``proba_<class>`` or else ``score_<class>`` if it can.

    ``classes`` may name more classes than the model knows. Those get the lowest possible value.
    ``check`` adds the column unfamiliar, from the same pass over the images.
    """
    classes = model.classes_ if classes is None else classes
    recipe: Any = _checking_recipe(model) if check else None
    describer: Any = None if recipe is None else recipe.describing_step()[1]
    steps, classifier = _steps_and_classifier(model)
    inputs, described, probabilities = X, None, None
    for step in steps:
        if step is describer:
            inputs, described = step.transform_and_describe(inputs)
        else:
            inputs = step.transform(inputs)
    if hasattr(describer, "predict_proba_and_describe"):
        probabilities, described = describer.predict_proba_and_describe(inputs)
    table = _score_table(classifier, inputs, classes, probabilities)
    if check:
        marks: Any = [pd.NA] * len(table)
        if recipe is not None:
            described = inputs if described is None else described
            marks = recipe.familiarity_.is_unfamiliar(described, images_in(X))
        table["unfamiliar"] = pd.array(marks, "boolean")
    return table


def why_unchecked(model: Any) -> str | None:
    """Say in a sentence why a model marks no input as unfamiliar, or give None if it does."""
    if _checking_recipe(model) is not None:
        return None
    if any(hasattr(recipe, "familiarity_") for recipe in _recipes(model)):
        cause = "it was trained on fewer than three patients, or on features that are no numbers"
    else:
        cause = "it is from an earlier hybridfeat, or is no recipe. Train a recipe to get the check"
    return f"This model cannot mark unfamiliar input: {cause}."


def _recipes(model: Any) -> list[Recipe]:
    """List the recipes on the way down to the estimator that decides."""
    if not isinstance(model := unwrapped(model), Pipeline):
        return []
    return [model] * isinstance(model, Recipe) + _recipes(model[-1])


def _checking_recipe(model: Any) -> Recipe | None:
    """Give the innermost recipe, if it learned what its data looks like."""
    recipes = _recipes(model)
    if not recipes or getattr(recipes[-1], "familiarity_", None) is None:
        return None
    return recipes[-1]


def _score_table(classifier: Any, X: Any, classes: Any, probabilities: Any) -> pd.DataFrame:
    if hasattr(classifier, "predict_proba"):
        scores = np.asarray(classifier.predict_proba(X) if probabilities is None else probabilities)
        prefix, absent = "proba_", 0.0
    elif hasattr(classifier, "decision_function") and not _scores_pairs(classifier):
        prefix, scores, absent = "score_", np.asarray(classifier.decision_function(X)), -np.inf
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        return pd.DataFrame({"predicted": classifier.predict(X)})
    table = pd.DataFrame(scores.astype(float), columns=classifier.classes_)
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


def _steps_and_classifier(model: Any) -> tuple[list[Any], Any]:
    """Go down to the estimator that decides, so that labels and scores share one transform."""
    model = unwrapped(model)
    # A pipeline of imbalanced-learn's has steps that only act in fit.
    if not isinstance(model, Pipeline) or hasattr(type(model), "fit_resample"):
        return [], model
    inner, classifier = _steps_and_classifier(model[-1])
    own = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    return own + inner, classifier


def _scores_pairs(classifier: Any) -> bool:
    """Tell whether ``decision_function`` scores pairs of classes, as an SVC can."""
    params = classifier.get_params().items()
    is_pairwise = any(k.endswith("decision_function_shape") and v == "ovo" for k, v in params)
    return is_pairwise and len(classifier.classes_) > 2
