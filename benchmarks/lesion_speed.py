"""Time the lesion recipe on real data: prediction against ONNX Runtime, and training against a UNet.

Each side runs in a process of its own, from files and with an empty cache.
"""

# Each side's process imports this file, so the large libraries are imported where they are used.
import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import peers
from contest import HEADER, contest
from PIL import Image

import hybridfeat as hf


def predict(model_file, volume=None):
    """Predict some pictures, or else the volume from which they were cut."""
    model = hf.load(model_file, device="cpu")

    def run(pictures):
        hf.clear_cache()
        return hf.predict_table(model, hf.read_scan(volume) if volume else pictures)

    return run


def train(out, sequences, *options):
    """Run the command, so that our time includes the imports and the UNet's does not."""
    command = [sys.executable, "-m", "hybridfeat", "train", "--out", out, "--device", "cpu"]
    command += ["--modality", sequences, *options]
    return lambda folder: subprocess.check_call([*command, folder], stdout=subprocess.DEVNULL)


def train_unet(sequences, steps):
    from unet import train_on

    def run(folder):
        data = hf.load_dataset(folder, modality=sequences)
        train_on(data, np.ones(len(data), bool), steps)

    return run


def saved(data, path):
    hf.save(hf.make_recipe("lesion", epochs=1).fit(data.images, data.target), path)
    return path


def prediction_rows(folder, options):
    """The peer makes one plain pass of the whole network for each slice, and no prediction."""
    import torch_peers
    from speed import random_weights

    onnx = torch_peers.export_onnx(*random_weights("dinov2", folder))
    brats = hf.load_dataset(options.data / "brats2018", modality="flair")
    volume = brats.images[-1].path
    cut = []
    for number, image in enumerate(hf.read_scan(volume).slices()):
        cut.append(str(folder / f"{number}.png"))
        Image.fromarray(np.uint8(255 * np.asarray(image))).save(cut[-1])
    rivals = {"ONNX Runtime, DINOv2": (peers.onnx_runtime, onnx, cut[:16])}
    model = saved(brats[np.isin(brats.groups, np.unique(brats.groups)[:3])], folder / "scans.hf")
    contest(f"A 1 mm scan of {len(cut)} slices", cut, (predict, model, volume), rivals, None)

    cheng = hf.load_dataset(options.data / "cheng")
    model, pictures = saved(cheng[::24], folder / "lone.hf"), list(cheng.frame["path"][1::24])
    contest(f"{len(pictures)} lone pictures", pictures, (predict, model), rivals, None)


def training_rows(folder, options):
    for sequences in options.sequences:
        command, steps = (train, folder / "model.hf", sequences), options.unet_steps
        rivals = {
            f"MONAI's UNet, {steps:,} steps": (train_unet, sequences.split(","), steps),
            "`train` with its held-out score": command,
        }
        work, ours = f"`train --no-score` on BraTS, {sequences}", (*command, "--no-score")
        contest(work, options.data / "brats2018", ours, rivals, None, warm_up=False)


if __name__ == "__main__":
    parts = {"predict": prediction_rows, "train": training_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    data = os.environ.get("HYBRIDFEAT_DATA")
    parser.add_argument("--data", type=Path, default=data, required=not data)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--sequences", nargs="+", default=["flair", "flair,t2,t1c"])
    parser.add_argument("--unet-steps", type=int, default=750, help="where it levels off")
    options = parser.parse_args()
    print(HEADER)
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](Path(temporary), options)
