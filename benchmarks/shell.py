"""Time ``hybridfeat predict`` from the shell, against another checkout of the library.

Each checkout trains its default recipe on the FLAIR of a few BraTS cases. Both then predict another
case, and its middle slice as a picture. They take turns, and each figure is the median of three.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image

OURS = Path(__file__).resolve().parents[1]


def hybridfeat(checkout, folder, *arguments):
    """Run a checkout's command in a folder, and give the seconds. It keeps bytecode, as pip does."""
    settings = {"PYTHONPATH": str(checkout), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment = os.environ | settings | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-m", "hybridfeat", *map(str, arguments), "--device", "cpu"]
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def prepare(cases, count, folder):
    """Copy ``count`` cases to train on, and give the volume and the picture to predict."""
    for case in cases[:count]:
        shutil.copytree(case, folder / "training" / case.name, dirs_exist_ok=True)
    volume = Path(shutil.copy(next(cases[-1].glob("*flair.nii*")), folder))
    voxels = nibabel.load(volume).get_fdata()
    middle = voxels[..., voxels.shape[2] // 2].T
    Image.fromarray(np.uint8(255 * middle / middle.max())).save(folder / "picture.png")
    return {"a BraTS volume": volume, "one picture": folder / "picture.png"}


def main(options, folder):
    cases = sorted(path for path in (options.data / "brats2018").iterdir() if path.is_dir())
    inputs = prepare(cases, options.cases, folder)
    sides = [(OURS, "ours.hf"), (options.other.resolve(), "other.hf"), (OURS, "other.hf")]
    for checkout, model in sides[:2]:
        if not (folder / model).exists():
            hybridfeat(checkout, folder, "train", "training", "--modality", "flair", "--out", model)
    for checkout, model in sides:  # This compiles the bytecode and the kernels.
        hybridfeat(checkout, folder, "predict", model, inputs["one picture"])
    print("| `predict` on | Ours, s | The other, s | Ratio | Ours with the other's model, s |")
    print("|---" * 5 + "|")
    for name, path in inputs.items():
        rounds = [
            [hybridfeat(checkout, folder, "predict", model, path) for checkout, model in sides]
            for _ in range(3)
        ]
        ours, other, older_model = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"| {name} | {ours:.1f} | {other:.1f} | {other / ours:.2f} | {older_model:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the folder that holds the other hybridfeat/")
    data = os.environ.get("HYBRIDFEAT_DATA")
    parser.add_argument(
        "--data", type=Path, default=data, required=not data, help="holds brats2018/"
    )
    parser.add_argument("--cases", type=int, default=4, help="to train on")
    parser.add_argument("--keep", type=Path, help="a folder that keeps ours.hf and other.hf")
    options = parser.parse_args()
    if not (options.other / "hybridfeat" / "__main__.py").is_file():
        parser.error(f"{options.other} is not a checkout of hybridfeat.")
    with tempfile.TemporaryDirectory() as temporary:
        main(options, (options.keep or Path(temporary)).resolve())
