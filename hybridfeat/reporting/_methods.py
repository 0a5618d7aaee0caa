"""The methods paragraph, made from the settings that really ran."""

from ..engine import library_versions
from ..evaluation import RESAMPLES, PairedScores, Scores
from ._answer import question, what_was_scored
from ._model_text import describe_model
from ._references import Citations
from ._tables import leading_models, models_of
from ._text import listed


def methods(result: Scores | PairedScores) -> tuple[str, list[str]]:
    """Give the paragraph, and the references that it cites."""
    cite, models = Citations(), leading_models(result)
    e = next(iter(models.values()))
    sentences = [f"We classified {what_was_scored(e)} ({question(e)})."]
    for name, one in models.items():
        lead = f'For the model "{name}": ' * (len(models) > 1)
        sentences.append(lead + " ".join(describe_model(one.models, cite)))
    if len(models) < len(models_of(result)):
        sentences.append(
            "The same model was also fitted to the clinical columns alone and to the images alone."
        )
    sentences += [*_validation(e), *_statistics(result, e, cite)]
    if any(one.importance is not None for one in models.values()):
        sentences.append(
            "The importance of a group of features was the fall in held-out AUC when they were "
            f"shuffled together {cite('permutation')}."
        )
    versions = {name: f"{name} {version}" for name, version in library_versions().items()}
    versions["scikit-learn"] += f" {cite('scikit-learn')}"
    own = versions.pop("hybridfeat")
    sentences.append(f"The analysis used {own} with {listed(list(versions.values()))}.")
    return " ".join(sentences), cite.references


def _validation(e: Scores) -> list[str]:
    if e.is_outside:
        source = e.settings.get("trained on", "other data")
        sentences = [
            f"The model was trained on {source}, and then tested once on this outside set."
        ]
    else:
        repeated = f", repeated {e.n_repeats} times" * (e.n_repeats > 1)
        count = len(e.models) // e.n_repeats
        if "stratified" in e.settings["folds"]:
            design = f"stratified {count}-fold cross-validation{repeated} (seed {e.seed})"
        else:
            design = "one given test split" if count == 1 else f"{count} given folds"
        sentences = [
            f"Performance was measured in {design}. Every step that learns from data was fitted "
            "on the training part alone."
        ]
    if not e.patient_wise:
        sentences.append("Patients were not known, so one patient's images may lie on both sides.")
    elif not (e.is_outside or e.n_leaked):
        sentences.append("No patient, and no copy of an image, was on both sides of a split.")
    if e.n_leaked:
        sentences.append(
            f"{e.n_leaked} test images whose patient or copy was in training were left out."
        )
    return sentences


def _statistics(result: Scores | PairedScores, e: Scores, cite: Citations) -> list[str]:
    sentences = [f"Metrics count each {e.unit} once, over the pooled held-out predictions"]
    sentences[0] += ", and are means of the repeats." if e.n_repeats > 1 else "."
    if e.by_patient not in (None, e):
        sentences.append(f"A patient's probabilities were the means over their {e.unit}s.")
    sentences.append(
        "Rates and the AUC are unweighted means over the classes, each against the rest."
        if e.pos_label is None
        else f'The positive class was "{e.pos_label}".'
    )
    resampled = "patients" if e.study.groups is not None else "images"
    paired = ", and differences between models were taken within each" * (
        len(models_of(result)) > 1
    )
    sentences.append(
        f"The 95% intervals are expanded percentile intervals {cite('bootstrap')} from "
        f"{RESAMPLES:,} bootstrap resamples of {resampled}{paired}. Where a metric had no error to "
        f"resample, or rested on fewer than five {resampled}, the exact binomial interval was used."
    )
    return sentences
