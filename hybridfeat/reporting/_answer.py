"""What a study found, and what it does not show, in plain sentences."""

import numpy as np

from ..engine import parts_with
from ..evaluation import PairedScores, Scores, sensitivity_part
from ..io import first_few
from ._text import counted, interval, listed, number

_SMALL_COHORT = 100
_MANY_UNFAMILIAR = 0.1


def what_was_scored(e: Scores) -> str:
    """Say how many patients were scored, and how many slices or scans that is."""
    scored = e.scored
    rows = counted(scored.index.nunique(), e.unit)
    if e.unit == "patient" or not e.patient_wise:
        return rows
    return f"{rows} of {counted(scored['group'].nunique(), 'patient')}"


def summary(e: Scores) -> str:
    """Say what was scored and how, for the head of a table."""
    who = "" if e.patient_wise else ", not patient-wise"
    rates = "Rates are macro means" if e.pos_label is None else f"Positive class: {e.pos_label}"
    unit = "images, with their copies" if e.study.groups is None else "patients"
    return (
        f"Scored {what_was_scored(e)}{who}. Folds: {e.settings['folds']}. {rates}. "
        f"In brackets: 95% intervals from resampling {unit}."
    )


def question(e: Scores) -> str:
    """Name the task, as in "IDH: mutant or wild type"."""
    label = e.study.frame.attrs.get("label_column")
    names = [str(name) for name in e.classes]
    classes = listed(names, "or") if len(names) <= 6 else f"{len(names)} classes"
    return f"{label}: {classes}" if label else classes


def verdict(e: Scores, subject: str = "The model") -> str:
    """Give one model's main figure, and say whether it is better than chance."""
    if not e.is_scored.any():
        return f"{subject} has no score, because every test image was seen in training."
    where = f"{what_was_scored(e)} that it had not seen"
    if len(set(e.outcomes.true)) < 2:
        accuracy = interval("accuracy", e.metrics.loc["accuracy"])
        return (
            f"{subject} was right for {accuracy} of {where}. "
            "All of them are of one class, so this does not show that it tells classes apart."
        )
    metric, level = e.chance
    name, guess = ("an AUC", "0.5") if metric == "auc" else ("a balanced accuracy", f"{level:.0%}")
    value, low, high = (number(metric, v) for v in e.metrics.loc[metric])
    judgement = (
        f"That is better than chance, which gives {guess}."
        if e.beats_chance
        else f"That is no better than chance, which gives {guess}. Do not rely on its predictions."
    )
    figure = f"{name} of {value} (95% interval {low} to {high})"
    return f"{subject} reached {figure} on {where}. {judgement}"


def answer(result: Scores | PairedScores) -> list[str]:
    """Give the findings, the most important first."""
    if isinstance(result, Scores):
        return _of_one(result, "The model")
    if result.main:
        subject = "From images and clinical columns together, the model"
        lines = _of_one(result[result.main], subject)
        return [*lines[:2], *_gains(result), *lines[2:]]
    lines = [verdict(e, f'The model "{name}"') for name, e in result.evaluations.items()]
    return lines + _differences(result.by_patient or result)


def _of_one(e: Scores, subject: str) -> list[str]:
    lines = [verdict(e, subject)]
    if len(set(e.outcomes.true)) < 2:
        return lines
    lines.append(_decisions(e))
    if (patients := e.by_patient) and patients is not e:
        metric = patients.chance[0]
        lines.append(
            f"With each patient's {e.unit}s averaged, the {_spoken(metric)} was "
            f"{interval(metric, patients.metrics.loc[metric])}."
        )
    if e.per_repeat is not None:
        metric = e.chance[0]
        low, high = (number(metric, v) for v in e.per_repeat[metric].agg(["min", "max"]))
        lines.append(
            f"In {e.n_repeats} repeats of the cross-validation, the {_spoken(metric)} ran from "
            f"{low} to {high}. The figures are their means."
        )
    return lines


def _decisions(e: Scores) -> str:
    rate = {name: interval(name, row) for name, row in e.metrics.iterrows()}
    if e.pos_label is None:
        return f"It named the right class for {rate['accuracy']} of the {e.unit}s."
    start = "It"
    if chooser := sensitivity_part(e.models[0]):
        start = f"With its threshold set in training to find {100 * chooser.sensitivity:g}%, it"
    return (
        f'{start} found {rate["sensitivity"]} of the {e.unit}s of the class "{e.pos_label}", '
        f"and was right for {rate['specificity']} of the others."
    )


def _spoken(metric: str) -> str:
    return "AUC" if metric == "auc" else "balanced accuracy"


def _change(result: PairedScores, model: str, baseline: str) -> tuple[str, str, int]:
    """Give the metric's name, the difference as text, and its sign if the interval excludes 0."""
    table = result.pairs[model, baseline]
    metric = "auc" if "auc" in table.index else "balanced_accuracy"
    _, low, high = table.loc[metric]
    return _spoken(metric), interval(metric, table.loc[metric], "+"), int(low > 0) - int(high < 0)


def _gains(result: PairedScores) -> list[str]:
    """Say what the images add to the clinical columns, and the reverse."""
    clinical, images, both = result.evaluations
    lines = []
    for baseline, own, added in [
        (clinical, "The clinical columns", "the images"),
        (images, "The images", "the clinical columns"),
    ]:
        alone = result[baseline].chance[0]
        name, text, sign = _change(result, both, baseline)
        outcome = ["so no gain is shown", "so they help", "so they harm"][sign]
        lines.append(
            f"{own} alone gave {number(alone, result[baseline].metrics.loc[alone, 'value'])}. "
            f"Adding {added} changed the {name} by {text}, {outcome}."
        )
    return lines


def _differences(result: PairedScores) -> list[str]:
    """Set the best model against each of the others."""
    scores = {n: e.metrics.loc[e.chance[0], "value"] for n, e in result.evaluations.items()}
    if np.isnan(list(scores.values())).any():
        return []
    best, lines = max(scores, key=scores.__getitem__), []
    for model, baseline in (pair for pair in result.pairs if best in pair):
        name, text, sign = _change(result, model, baseline)
        outcome = (
            f'"{model if sign > 0 else baseline}" is better'
            if sign
            else "neither is clearly better"
        )
        unit = result[model].unit
        lines.append(f'The {name} per {unit} of "{model}" minus "{baseline}" is {text}: {outcome}.')
    return lines


def notes(result: Scores | PairedScores) -> list[str]:
    """Give the caveats that are particular to this study. One model's own carries its name."""
    models = {"": result} if isinstance(result, Scores) else result.evaluations
    own = {name: [*_warnings(e), *e.notes] for name, e in models.items()}
    main = getattr(result, "main", None)
    lines: list[str] = []
    for name, texts in own.items():
        for text in texts:
            is_shared = name == main or all(text in others for others in own.values())
            lines += [text] if is_shared else [] if main else [f"{name}: {text}"]
    return list(dict.fromkeys(lines))


def _warnings(e: Scores) -> list[str]:
    lines = []
    if (share := e.unfamiliar) is not None:
        lines.append(
            f"{share:.0%} of the test {e.unit}s are unfamiliar: unlike the model's training data."
            + " Another scanner, sequence or preparation is the usual cause, and the model's "
            "predictions for them cannot be trusted." * (share >= _MANY_UNFAMILIAR)
        )
    guessing = 1 / max(2, len(set(e.outcomes.true)))
    if e.beats_chance and not e.metrics.loc["balanced_accuracy", "low"] > guessing:
        lines.append(
            "The model ranks the cases better than chance, but the classes that it names are not "
            f"clearly better than guesses, whose balanced accuracy is {guessing:.0%}."
        )
    return lines + _weak_subgroups(e)


def _weak_subgroups(e: Scores) -> list[str]:
    if e.subgroups is None or not e.beats_chance:
        return []
    metric, level = e.chance
    table = e.subgroups.xs(metric, level="metric").dropna(subset="value")
    weak = [f"{column} {value}" for column, value in table.index[~(table["low"] > level)]]
    text = f"The model is not shown to be better than chance for {first_few(weak)}."
    return [f"{text} A small subgroup has a wide interval."] if weak else []


def general_caveats(e: Scores) -> list[str]:
    """Give the caveats that hold for any study of this kind."""
    tested = "patients" if e.patient_wise else "images"
    count = e.scored["group"].nunique()
    small = f"With {count} {tested}, the intervals are wide. Quote them beside each figure."
    measured = parts_with(e.models[0], "region_")
    drawn = "The model measured in the given masks. Without a mask, a scan can score differently."
    return [
        *([small] if count < _SMALL_COHORT else []),
        *([drawn] if any(part.region_ == "given" for part in measured) else []),
        "The model was tested on one outside data set. Other scanners and sites can score lower."
        if e.is_outside
        else "Training and testing used one data set. Other scanners and sites can score lower.",
        f"The intervals cover the choice of {tested} to test. They do not cover retraining, or "
        "settings that were chosen after seeing these results.",
        "hybridfeat is a research tool, not a medical device.",
    ]
