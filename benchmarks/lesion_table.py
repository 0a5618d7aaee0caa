"""The lesion recipe beside MONAI's UNet, on the same five folds by patient."""

import numpy as np
from resume import markdown, remembered
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, recall_score

import hybridfeat as hf
from hybridfeat.engine import ALGORITHMS

FOLDS = 5


def evaluate(model, data):
    return hf.evaluate(model, data.images, data.target, groups=data.groups, cv=FOLDS)


def lesion(data, settings):
    """Give each slice's held-out label, and each patient's Dice."""

    def compute():
        result = evaluate(hf.make_recipe("lesion", cache=settings.cache), data)
        return result.predictions["predicted"].tolist(), result.dice.tolist()

    return remembered(settings.cache, data, ("lesion", ALGORITHMS), compute)


def unet(data, settings, steps):
    from unet import test_fold

    folds = evaluate(DummyClassifier(), data).predictions["fold"].to_numpy()
    predicted, dice = np.empty(len(data), object), []
    for fold in range(FOLDS):
        tested = folds == fold
        about = "unet", np.flatnonzero(tested).tolist(), steps
        result = remembered(settings.cache, data, about, test_fold, data, tested, steps)
        predicted[tested] = result["predicted"]
        dice += result["dice"]
    return predicted.tolist(), dice


def row(method, sequences, data, predicted, dice):
    recalls = recall_score(data.target, predicted, labels=["tumor", "normal"], average=None)
    rates = [f"{100 * rate:.1f}" for rate in (accuracy_score(data.target, predicted), *recalls)]
    return [method, sequences.upper(), *rates, f"{np.mean(dice):.3f}"]


def print_lesion_table(datasets, settings):
    """Print a row for each of ``datasets``. The UNet gets the last, which has all sequences."""
    rows = [row("lesion", name, data, *lesion(data, settings)) for name, data in datasets.items()]
    name, data = list(datasets.items())[-1]
    for steps in settings.unet_steps:
        rows.append(row(f"UNet, {steps:,} steps", name, data, *unet(data, settings, steps)))
    header = ["Method", "Sequences", "ACC", "SEN", "SPE", "Dice"]
    print(f"\n### Whole scans, {FOLDS} folds by patient\n\n{markdown(header, rows)}", flush=True)
