"""Measure the search for copies: what it finds, whom it joins by mistake, and its cost (Linux)."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import parser
from PIL import Image
from scale import write_pictures

import hybridfeat as hf

BILINEAR = Image.Resampling.BILINEAR
ORIGINALS = 200  # per data set; its other images are distractors

# Each measurement has a process of its own, since a peak cannot be reset.
COST = """
import re, sys, time, hybridfeat as hf
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
images = hf.load_dataset(sys.argv[1]).images[: int(sys.argv[2])]
hf.find_duplicates(images[:16])
before, start = peak(), time.process_time()
groups = len(set(hf.find_duplicates(images)))
print(f"{len(images):,} images, {groups:,} groups: {time.process_time() - start:.1f} s of CPU, {peak() - before:.0f} MB more")
"""


def jpeg(picture, rng):
    picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 96)))
    return Image.open(file)


def resize(picture, rng):
    return picture.resize(rng.integers(128, 400, 2).tolist(), BILINEAR)


def flip(picture, rng):
    return picture.transpose(Image.Transpose(rng.integers(7)))


def turn(picture, rng):
    return picture.rotate(rng.uniform(-20, 20), BILINEAR)


def turn_roughly(picture, rng):
    return picture.rotate(rng.uniform(-20, 20), Image.Resampling.NEAREST)


def shift(picture, rng):
    return picture.rotate(0, BILINEAR, translate=tuple(rng.uniform(-0.15, 0.15, 2) * picture.size))


def cut(picture, start, end):
    box = (*np.multiply(start, picture.size), *np.multiply(end, picture.size))
    return picture.resize(picture.size, BILINEAR, box)


def crop(picture, rng):
    lost = rng.uniform(0, 0.15, 2)
    start = lost * rng.random(2)
    return cut(picture, start, start + 1 - lost)


def crop_every_side(picture, rng):
    return cut(picture, 0.15, 0.85)


def go_to_the_limits(picture, rng):
    angle, *offset = rng.choice([-1, 1], 3) * [20, 0.15 * picture.width, 0.15 * picture.height]
    return cut(picture.rotate(angle, BILINEAR, translate=offset), 0.075, 0.925)


EVERYTHING = [flip, crop, turn, shift, jpeg]
# Each row gives the steps that make the two images of a pair from one original.
CHANGES = {
    "flipped, resized, JPEG": ([], [flip, resize, jpeg]),
    "turned": ([], [turn]),
    "turned, nearest pixel": ([], [turn_roughly]),
    "shifted": ([], [shift]),
    "cropped": ([], [crop]),
    "cropped 15% on every side": ([], [crop_every_side]),
    "all at once": ([], EVERYTHING),
    "all at their limits": ([], [flip, go_to_the_limits, jpeg]),
    "copy to copy, all at once": (EVERYTHING, EVERYTHING),
}


def changed(image, steps, rng):
    if not steps:
        return image
    picture = Image.fromarray((255 * np.asarray(image)).round().astype(np.uint8))
    for step in steps:
        picture = step(picture, rng)
    return np.asarray(picture)


def recall(images, changes, cache):
    """Give the percentage of pairs that are found among the other images, all in random order."""
    rng = np.random.default_rng(0)
    images = rng.permutation(images)
    pairs = [changed(image, steps, rng) for steps in changes for image in images[:ORIGINALS]]
    mixed = [*pairs, *images[ORIGINALS:]]
    order = rng.permutation(len(mixed))
    groups = hf.find_duplicates([mixed[i] for i in order], cache=cache)[order.argsort()]
    return 100 * np.mean(groups[:ORIGINALS] == groups[ORIGINALS : 2 * ORIGINALS])


def describe_groups(groups, patients):
    mixed = (pd.Series(patients).groupby(groups).nunique() > 1).sum()
    return f"{len(groups):,} images, {len(set(groups)):,} groups, the largest of {np.bincount(groups).max()}; {mixed} join patients"


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    sets = {
        "Cheng": hf.load_dataset(options.data / "cheng"),
        "LGG": hf.load_dataset(options.data / "tcia-lgg-flair"),
        **{
            f"BraTS {name}": hf.load_dataset(options.data / "brats2018", modality=name)
            for name in ("flair", "t2", "t1c")
        },
        **{
            f"phantoms {size}": hf.make_phantoms(600, size=size, random_state=0)
            for size in (64, 128)
        },
    }
    for name, data in sets.items():
        groups = hf.find_duplicates(data.images, cache=options.cache)
        print(f"{name}: {describe_groups(groups, data.groups)}")
        rng = np.random.default_rng(0)
        copies = [changed(image, EVERYTHING, rng) for image in data.images]
        groups = hf.find_duplicates([*data.images, *copies], cache=options.cache)
        print(
            f"  with a copy of each: {describe_groups(groups, np.tile(data.groups, 2))}", flush=True
        )

    sets["Sartaj"] = sartaj = hf.load_dataset(options.data / "sartaj")
    groups = hf.find_duplicates(sartaj.images, cache=options.cache)
    test = (sartaj.frame["split"] == "test").to_numpy()
    leaks = np.isin(groups[test], groups[~test]).sum()
    print(
        f"Sartaj: {leaks} of {test.sum()} test images have a copy in training; the largest group has {np.bincount(groups).max()}"
    )

    table = {
        name: {
            kind: recall(sets[name].images, changes, options.cache)
            for kind, changes in CHANGES.items()
        }
        for name in ("Cheng", "LGG", "BraTS flair", "Sartaj", "phantoms 64", "phantoms 128")
    }
    print(f"Pairs found, % of {ORIGINALS}:\n{pd.DataFrame(table).round(1).to_string()}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        write_pictures(Path(folder), 30_000)
        for count in (3000, 30_000):
            subprocess.run([sys.executable, "-c", COST, folder, str(count)], check=True)
