"""The hybrid paper's tables, on any data set of tumour and normal slices.

``hybrid_paper.csv`` holds the counts of Rajinikanth et al. (2020), tables 2 to 4, as printed:
with normal as the positive class.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from resume import has_weights, markdown, remembered

import hybridfeat as hf

METRICS = ["accuracy", "precision", "sensitivity", "specificity", "f1", "npv"]
BACKBONES = ["alexnet", "vgg16", "vgg19", "resnet50", "resnet101"]
CLASSIFIERS = ["dt", "knn", "svm-linear", "svm-rbf"]
PAPER = pd.read_csv(Path(__file__).with_name("hybrid_paper.csv"), index_col=list(range(5)))


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the data set's folder or manifest")
    parser.add_argument("--cache", default="hybridfeat-cache", help="keeps features and results")
    parser.add_argument("--folds", type=int, default=10, help="for the paper's tables")
    parser.add_argument("--unet-steps", type=int, nargs="+", default=[1500])
    parser.add_argument("--only-lesion", action="store_true", help="skip the paper's tables")
    return parser


def paper_rates(counts):
    """Give the six metrics with tumour as the positive class."""
    tn, fp, tp, fn = counts
    accuracy, f1 = (tp + tn) / sum(counts), 2 * tp / (2 * tp + fn + fp)
    return [accuracy, tp / (tp + fp), tp / (tp + fn), tn / (tn + fp), f1, tn / (tn + fn)]


def our_rates(data, cell, by_patient, settings):
    recipe, backbone, classifier = cell
    model = hf.make_recipe(recipe, backbone=backbone, classifier=classifier, cache=settings.cache)

    def compute():
        groups = data.groups if by_patient else np.arange(len(data))
        result = hf.evaluate(model, data.images, data.target, groups=groups, cv=settings.folds)
        return result.metrics["value"][METRICS].tolist()

    return remembered(settings.cache, data, (cell, by_patient, settings.folds), compute)


def row(name, modality, data, cell, papers_backbone, settings):
    """Give one row. Each metric reads: the paper's / ours by slice / ours by patient."""
    recipe, backbone, classifier = cell
    key = name, recipe, papers_backbone, classifier, "t2" if name == "tcia" else modality
    ways = [paper_rates(PAPER.loc[key]) if key in PAPER.index else None]
    ways += [our_rates(data, cell, by_patient, settings) for by_patient in (False, True)]
    figures = [" / ".join(f"{100 * w[i]:.1f}" if w else "-" for w in ways) for i in range(6)]
    return [f"{recipe}, {backbone}, {classifier}", modality.upper(), *figures]


def print_tables(name, datasets, settings):
    """Print the tables for ``datasets``, a dict from modality to data."""
    vgg = "vgg19" if has_weights("vgg19") else "vgg16"
    tables = {
        "Backbones": [(("deep", b, "softmax"), b) for b in BACKBONES if has_weights(b)],
        "Classifiers on deep features": [(("deep", vgg, c), "vgg19") for c in CLASSIFIERS],
        "Classifiers on fused features": [(("hybrid", vgg, c), "vgg19") for c in CLASSIFIERS],
    }
    for modality, data in datasets.items():
        if data.groups is None:
            raise SystemExit("The data has no patient ids, so it cannot be split by patient.")
        print(f"{modality.upper()}: {data}\n")
    print(
        f"Each cell, in %: the paper's (**other data**) / ours, {settings.folds} folds by slice /\n"
        "ours, by patient. Tumour is the positive class. The paper's classifier rows use VGG19."
    )
    if lacking := [backbone for backbone in BACKBONES if not has_weights(backbone)]:
        print(f"Not run, for want of weights: {', '.join(lacking)}.")
    header = ["Recipe, backbone, classifier", "Modality", "ACC", "PRE", "SEN", "SPE", "F1", "NPV"]
    for title, cells in tables.items():
        rows = [
            row(name, modality, data, *cell, settings)
            for cell in cells
            for modality, data in datasets.items()
        ]
        print(f"\n### {title}\n\n{markdown(header, rows)}", flush=True)
