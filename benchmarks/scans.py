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


def slab(scan, first, last):
    """Give some of a scan's slices as a scan of their own."""
    upright = nibabel.Nifti1Image(scan.volumes[0].voxels(), scan.grid.upright.affine)
    return hf.read_scan(upright.slicer[first : last + 1])


def tumour_free_slabs(scan, positions):
    """Give each run of at least three such slices as a scan of its own."""
    for _, run_ in itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0]):
        if len(places := [place for _, place in run_]) >= 3:
            yield slab(scan, places[0], places[-1])


def slabs_called_normal(result, data):
    normal = []
    for (_, fold), part in result.predictions.query("true == 'normal'").groupby(["group", "fold"]):
        scan = data.images[part.index[0]].scan
        for own in tumour_free_slabs(scan, sorted(map(scan.position_of, data.images[part.index]))):
            normal += list(hf.predict_table(result.models[fold], own)["predicted"] == "normal")
    return np.mean(normal)


def thin_slabs_called_tumour(result, data):
    """Give 15 mm from the middle of each tumour as a scan of its own."""
    found = []
    for (_, fold), part in result.predictions.query("true == 'tumor'").groupby(["group", "fold"]):
        scan = data.images[part.index[0]].scan
        middle = int(np.median([scan.position_of(image) for image in data.images[part.index]]))
        reach = max(1, int(7.5 / scan.grid.upright.spacing[0]))
        own = slab(scan, middle - reach, middle + reach)
        found += list(hf.predict_table(result.models[fold], own)["predicted"] == "tumor")
    return np.mean(found)


def right_as_lone_pictures(result, data):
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
            for check in (slabs_called_normal, thin_slabs_called_tumour, right_as_lone_pictures):
                print(f"  {check.__name__}: {check(result, data):.1%}", flush=True)
