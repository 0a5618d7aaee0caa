"""Measure the mark of unfamiliar input, and a threshold for 95% sensitivity, on LGG's FLAIR."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import skimage.data
from common import parser
from PIL import Image
from sklearn.base import clone

import hybridfeat as hf
from hybridfeat.folds import stratified_folds
from hybridfeat.prediction import summarise_scans


def other_pictures():
    """Give the pictures that scikit-image installs, and noise and blanks of several sizes."""
    files = sorted(Path(skimage.data.__file__).parent.glob("*.[jp][pn]g"))
    random, shapes = np.random.default_rng(0), [(side, side) for side in (64, 128, 256, 512)]
    draws = random.uniform, random.normal, random.rayleigh
    return {
        "Photographs and drawings": [np.asarray(Image.open(file).convert("L")) for file in files],
        "Noise": [draw(size=shape) for draw in draws for shape in shapes],
        "Blank pictures": [np.full(shape, level) for shape in shapes for level in (0, 255)],
    }


def shares(settings, data, recipe):
    t1 = hf.load_dataset(settings.kaggle_3m, modality="t1")[:: settings.every]
    brats = hf.load_dataset(settings.data / "brats2018", modality="flair")
    cheng = hf.load_dataset(settings.data / "cheng").images[:: 2 * settings.every]
    others, found = other_pictures() | {"Cheng's T1C slices": cheng}, defaultdict(list)
    for fold, (fit, held) in enumerate(stratified_folds(data.target, data.groups, 5, 0)):
        model = clone(recipe).fit(data.images[fit], data.target[fit])
        table = hf.predict_table(model, data.images[held])
        tumour, called = data.target[held] == "tumor", table["predicted"] == "tumor"
        found["Sensitivity"] += list(called[tumour])
        found["Specificity"] += list(~called[~tumour])
        found["New patients' slices"] += list(table["unfamiliar"])
        found["New patients' scans"] += list(
            summarise_scans(table, data.images[held])["unfamiliar"]
        )
        patients = {patient[:12] for patient in data.groups[held]}
        bare = {
            "Their FLAIR slices, as arrays": data.images[held[held % settings.every == 0]],
            "Their T1 slices, as arrays": [s for s in t1.images if s.patient[:12] in patients],
        }
        arrays = {name: list(map(np.asarray, some)) for name, some in bare.items()}
        for name, X in (arrays | others).items():
            found[name] += list(hf.predict_table(model, X)["unfamiliar"])
        own = brats.images[np.isin(brats.groups, np.unique(brats.groups)[fold::5])]
        found["BraTS scans"] += list(
            summarise_scans(hf.predict_table(model, own), own)["unfamiliar"]
        )
    for name, marks in found.items():
        print(f"| {name} | {np.mean(marks):.1%} | {len(marks)} |")


def overhead(settings, data, recipe):
    """Time labels, probabilities and the check against probabilities alone, with an empty cache."""
    is_new = np.isin(data.groups, np.unique(data.groups)[: settings.scans])
    model = clone(recipe).fit(data.images[~is_new], data.target[~is_new])
    model["features"].set_params(cache=True)
    ways = {
        "predict_proba": model.predict_proba,
        "predict_table": lambda X: hf.predict_table(model, X),
    }
    seconds = defaultdict(list)
    for _ in range(3):
        for name, predict in ways.items():
            hf.clear_cache()
            start = time.perf_counter()
            predict(data.images[is_new])
            seconds[name].append(time.perf_counter() - start)
    alone, checked = map(min, seconds.values())
    print(
        f"{is_new.sum()} slices: {alone:.2f} s, and {checked:.2f} s with the check ({checked / alone - 1:+.1%})"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (shares, overhead)}
    arguments = parser(__doc__)
    arguments.add_argument("kaggle_3m", help="the LGG collection with its three channels")
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--recipe", default="lesion")
    arguments.add_argument("--every", type=int, default=5, help="the step between bare slices")
    arguments.add_argument("--scans", type=int, default=4, help="how many to time")
    settings = arguments.parse_args()
    data = hf.load_dataset(settings.data / "tcia-lgg-flair")
    recipe = hf.make_recipe(settings.recipe, sensitivity=0.95, cache=settings.cache)
    for name in settings.parts:
        parts[name](settings, data, recipe)
