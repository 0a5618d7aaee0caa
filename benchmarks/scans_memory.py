"""Measure the peak memory of training the lesion recipe on few and on many BraTS scans.

The scans are copies of the given ones, each shifted so that no cache knows it.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

import hybridfeat as hf


def write_copies(source, folder, count):
    cases = sorted(source.rglob("*_flair.nii*"))
    for number in range(count):
        flair, name = cases[number % len(cases)], f"BraTS_{number:04}"
        (folder / name).mkdir(parents=True)
        for kind in ("flair", "seg"):
            image = nibabel.load(flair.with_name(flair.name.replace("_flair", f"_{kind}")))
            voxels = np.roll(np.asarray(image.dataobj), number // len(cases), 0)
            nibabel.save(
                nibabel.Nifti1Image(voxels, image.affine), folder / name / f"{name}_{kind}.nii"
            )


def train(folder, layers):
    data = hf.load_dataset(folder / "scans", modality="flair")
    recipe = hf.make_recipe("lesion", cache=folder / "cache").set_params(features__layers=layers)
    recipe.fit(data.images, data.target)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(set(data.groups))} scans: {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a BraTS folder")
    parser.add_argument("--counts", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--layers", nargs=2, help="earlier ones give maps as large, and sooner")
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        sys.exit(train(options.data, options.layers))
    for count in options.counts:
        with tempfile.TemporaryDirectory() as scratch:
            write_copies(options.data, Path(scratch, "scans"), count)
            layers = ["--layers", *options.layers] if options.layers else []
            subprocess.run([sys.executable, __file__, scratch, "--train", *layers], check=True)
