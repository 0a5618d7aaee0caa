"""Measure the lesion recipe on whole scans, by patient: accuracy, Dice, transfer and slabs."""

import itertools
from dataclasses import replace

import nibabel
import numpy as np
from common import accuracy, parser, run

import hybridfeat as hf

SETS = ["flair", "lgg", "flair,t2,t1c", "t2", "t1c"]
OTHER_SOURCE = {"flair": "lgg", "lgg": "flair"}


def load(name, options):
    if name == "lgg":
        return hf.load_dataset(options.data / "tcia-lgg-flair")
    return hf.load_dataset(options.data / "brats2018", modality=name.split(","))


def tumour_free_slabs(scan, positions):
    """Give each run of at least three such slices as a scan of its own."""
    upright = nibabel.Nifti1Image(scan.volumes[0].voxels(), scan.grid.upright.affine)
    for _, run_ in itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        if len(places := [place for _, place in run_]) >= 3:
            yield hf.read_scan(upright.slicer[places[0] : places[-1] + 1])


def slabs_called_normal(result, data):
    normal = []
    for (_, fold), part in result.predictions.query("true == 'normal'").groupby(["group", "fold"]):
        scan = data.images[part.index[0]].scan
        for slab in tumour_free_slabs(scan, sorted(map(scan.position_of, data.images[part.index]))):
            normal += list(hf.predict_table(result.models[fold], slab)["predicted"] == "normal")
    return np.mean(normal)


def as_lone_pictures(result, data):
    right = []
    for fold, part in result.predictions.groupby("fold"):
        alone = [replace(image, scan=None) for image in data.images[part.index]]
        right += list(result.models[fold].predict(alone) == part["true"])
    return np.mean(right)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = arguments.parse_args()
    recipe = hf.make_recipe("lesion", cache=options.cache)
    for name in options.sets:
        result = run(recipe, data := load(name, options))
        error = result.metrics.loc["calibration_error", "value"]
        print(
            f"{name}: {accuracy(result)}; Dice {result.dice.mean():.3f}; calibration error {error:.1%}",
            flush=True,
        )
        if name in OTHER_SOURCE:
            other = load(OTHER_SOURCE[name], options)
            moved = hf.evaluate_fitted(
                recipe.fit(data.images, data.target), other.images, other.target
            )
            print(f"  on {OTHER_SOURCE[name]}: {accuracy(moved)}", flush=True)
            print(
                f"  tumour-free slabs called normal: {slabs_called_normal(result, data):.1%}",
                flush=True,
            )
            print(f"  as lone pictures: {as_lone_pictures(result, data):.1%}", flush=True)
