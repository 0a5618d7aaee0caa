"""Measure the lesion recipe on lone pictures: accuracy, ablation, heat maps and calibration."""

from dataclasses import replace

import numpy as np
from common import accuracy, interval, parser, run
from sklearn.base import clone

import hybridfeat as hf
from hybridfeat.evaluation._intervals import metric_table
from hybridfeat.io import object_array

VARIANTS = {
    "labels only": {"use_masks": False},
    "no texture": {"texture_weight": 0},
    "no attention": {"global_weight": 1e6, "texture_weight": 0},  # The plain means drown the rest.
}


def untouched(name, data):
    """Mark the images that played no part in choosing the defaults."""
    if name == "cheng":
        return data.frame["fold"].to_numpy() > 3
    return np.isin(data.groups, np.unique(data.groups)[2::3])


def peaks_inside(result, data):
    """For each held-out slice with a tumour, tell whether the heat map peaks within its mask."""
    inside = np.full(len(data), np.nan)
    for row, fold in result.predictions["fold"].items():
        if (mask := data.images[row].mask).any():
            heat = result.models[fold]["features"].locate([data.images[row].without_mask()])[0]
            inside[row] = mask.flat[heat.argmax()]
    return inside


def share(inside, groups):
    """Give a mean with its interval over patients."""
    known = np.isfinite(inside)
    _, patients = np.unique(groups[known], return_inverse=True)
    draws = np.random.default_rng(0).poisson(1, (2000, patients.max() + 1))[:, patients]
    draws = draws[draws.any(1)]
    return interval(
        inside[known].mean(), *np.quantile(draws @ inside[known] / draws.sum(1), [0.025, 0.975])
    )


def show(title, result, fresh):
    held_back = interval(*metric_table(result.outcomes[fresh], 0).loc["accuracy"])
    calibration = result.metrics.loc["calibration_error", "value"]
    print(
        f"{title}: {accuracy(result)}; untouched part {held_back}; calibration error {calibration:.1%}",
        flush=True,
    )


def study(name, options):
    data = hf.load_dataset(options.data / name)
    data = replace(data, images=object_array(replace(s, scan=None) for s in data.images))
    folds, fresh = "fold" if name == "cheng" else 5, untouched(name, data)
    recipe = hf.make_recipe("lesion", cache=options.cache)
    result = run(recipe, data, folds)
    show(f"{name}, masks", result, fresh)
    if result.per_patient is not None:
        print("  per patient:", interval(*result.per_patient.loc["accuracy"]))
    inside = peaks_inside(result, data)
    print(
        f"  peak in the mask: {share(inside, data.groups)}; untouched part {share(inside[fresh], data.groups[fresh])}"
    )
    for title, params in VARIANTS.items():
        variant = clone(recipe)
        variant["features"].set_params(**params)
        show(f"  {title}", other := run(variant, data, folds), fresh)
        paired = hf.Comparison({"other": other, "full": result}).differences
        gain = interval(*paired.loc["full", "other", "accuracy"])
        print(f"    the full recipe gains {gain}", flush=True)
    if name == "cheng":
        merged = replace(data, groups=data.frame["patient_stem"].to_numpy())
        print(f"  by patient_stem: {accuracy(run(recipe, merged))}", flush=True)


if __name__ == "__main__":
    arguments = parser(__doc__)
    sets = ["cheng", "tcia-lgg-flair"]
    arguments.add_argument("--sets", nargs="+", choices=sets, default=sets)
    options = arguments.parse_args()
    for name in options.sets:
        study(name, options)
