"""Measure the lesion recipe on lone pictures: accuracy, ablation, heat maps, calibration and time."""

import tempfile
import time
from dataclasses import replace

import numpy as np
import timm
from common import VGGMeans, accuracy, interval, parser, run, timed, timm_loop
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

import hybridfeat as hf
from hybridfeat.evaluation._intervals import metric_table
from hybridfeat.io import object_array


def untouched(name, data):
    """Mark the images that played no part in choosing the defaults."""
    if name == "cheng":
        return data.frame["fold"].to_numpy() > 3
    return np.isin(data.groups, np.unique(data.groups)[2::3])


def keep(table, blocks):
    """Keep some of the blocks lesion, global and texture, at a total variance of 1."""
    width = (table.shape[1] - 199) // 2
    defaults = hf.LesionFeatures()
    shares = np.array([1, defaults.global_weight, defaults.texture_weight])
    kept = [np.split(table, [width, 2 * width], axis=1)[block] for block in blocks]
    return np.hstack(kept) * np.sqrt(shares.sum() / shares[blocks].sum())


def ablated(recipe, blocks):
    """The recipe with fewer blocks. It finds its fitted features in the recipe's memory."""
    step = ("keep", FunctionTransformer(keep, kw_args={"blocks": blocks}))
    return Pipeline([recipe.steps[0], step, recipe.steps[1]], memory=recipe.memory)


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


def study(name, options, scratch):
    start = time.perf_counter()
    data = hf.load_dataset(options.data / name)
    data = replace(data, images=object_array(replace(s, scan=None) for s in data.images))
    folds, fresh = "fold" if name == "cheng" else 5, untouched(name, data)
    recipe = hf.make_recipe("lesion", cache=options.cache).set_params(memory=scratch)
    result = run(recipe, data, folds)
    result.write(options.out or scratch)
    seconds = time.perf_counter() - start
    if name == "cheng":
        paths = list(data.frame["path"])[: options.peer_images]
        peer = (
            timed(timm_loop, VGGMeans(timm.create_model("vgg16").eval()), paths)[1]
            * len(data)
            / len(paths)
        )
        print(
            f"Files to report: {seconds:.0f} s. One timm VGG16 pass: {peer:.0f} s, from {len(paths)} images."
        )
    show(f"{name}, masks", result, fresh)
    if result.per_patient is not None:
        print("  per patient:", interval(*result.per_patient.loc["accuracy"]))
    inside = peaks_inside(result, data)
    print(
        f"  peak in the mask: {share(inside, data.groups)}; untouched part {share(inside[fresh], data.groups[fresh])}"
    )
    for title, blocks in [("no texture", [0, 1]), ("no attention", [1])]:
        show(f"  {title}", other := run(ablated(recipe, blocks), data, folds), fresh)
        difference(result, other)
    other = run(recipe.set_params(features__use_masks=False), data, folds)
    show(f"{name}, labels only", other, fresh)
    difference(result, other)
    if name == "cheng":
        data = hf.Dataset(
            data.images, data.target, data.frame["patient_stem"].to_numpy(), data.frame
        )
        for masks in (True, False):
            result = run(recipe.set_params(features__use_masks=masks), data)
            print(f"cheng by patient_stem, masks {masks}: {accuracy(result)}", flush=True)


def difference(full, other):
    paired = hf.Comparison({"other": other, "full": full}).differences
    print(
        "    the full recipe gains", interval(*paired.loc["full", "other", "accuracy"]), flush=True
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    sets = ["cheng", "tcia-lgg-flair"]
    arguments.add_argument("--sets", nargs="+", choices=sets, default=sets)
    arguments.add_argument(
        "--peer-images", type=int, default=128, help="how many the timm loop is timed on"
    )
    arguments.add_argument("--out", help="a folder for the last report")
    options = arguments.parse_args()
    for name in options.sets:
        with tempfile.TemporaryDirectory() as scratch:
            study(name, options, scratch)
