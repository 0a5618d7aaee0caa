"""Time the other features: each reader, start-up, and the table steps at one size and ten times it."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK
from common import timed
from PIL import Image

import hybridfeat as hf


def readers(folder):
    images = hf.make_phantoms(8, size=256, random_state=0).images
    stack = np.stack([image.source for image in images])
    for suffix in ("png", "jpg", "tif", "dcm", "nii.gz", "mha", "nrrd"):
        (place := folder / suffix).mkdir()
        if suffix in ("nii.gz", "mha", "nrrd", "dcm"):
            volume = SimpleITK.GetImageFromArray(np.uint16(stack))
            for name in ("first", "timed"):
                SimpleITK.WriteImage(
                    volume + len(name) + ord(name[0]), place / f"{name}.{suffix}", True
                )
            sets = [[place / f"{name}.{suffix}"] for name in ("first", "timed")]
        else:
            paths = [place / f"{i}.{suffix}" for i in range(len(stack))]
            for path, pixels in zip(paths, stack, strict=True):
                Image.fromarray(pixels).save(path)
            sets = [paths[:1], [place]]
        for (path,) in sets:  # the first loads the reader
            pixels, seconds = timed(
                lambda p: list(map(np.asarray, hf.load_dataset(p).images)), path
            )
        print(f"Reading {suffix}: {1000 * seconds / len(pixels):.2f} ms a slice", flush=True)


def start_up(folder):
    data = hf.make_phantoms(8, n_slices=1, random_state=0)
    hf.save(hf.make_recipe("texture").fit(data.images, data.target), folder / "model")
    for command in (["--help"], ["predict", folder / "model", folder / "png/0.png"]):
        _, seconds = timed(subprocess.check_output, [sys.executable, "-m", "hybridfeat", *command])
        print(f"hybridfeat {command[0]}: {seconds:.1f} s", flush=True)


def table_steps(rows, folder):
    """Use three classes that an SVM tells apart about nine times in ten."""
    random = np.random.default_rng(0)
    y, groups = np.arange(rows) // 15 % 3, np.arange(rows) // 15
    X = random.normal(size=(rows, 30)) + 0.45 * random.normal(size=(3, 30))[y]
    X = np.float32(X @ random.normal(size=(30, 1223)) + random.normal(size=(rows, 1223)))
    seconds = {}
    X, seconds["fusion"] = timed(hf.SerialFusion([1024, 199]).fit_transform, X)
    for name in ("svm-rbf", "svm-linear", "knn", "softmax", "dt", "rf"):
        table = X[:, :32] if name in ("dt", "rf") else X
        model, fit = timed(hf.make_classifier(name).fit, table, y)
        seconds[name] = fit + timed(model.predict_proba, table[: rows // 10])[1]
    light = hf.make_classifier("softmax")
    result, seconds["evaluate"] = timed(hf.evaluate, light, X[:, :32], y, groups=groups)
    _, seconds["report"] = timed(result.write, folder)
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        readers(Path(temporary))
        start_up(Path(temporary))
        small, large = (table_steps(rows, temporary) for rows in (3000, 30_000))
    for name in small:
        print(f"{name}: {small[name]:.2f} s at 3,000 rows, {large[name]:.2f} s at 30,000")
