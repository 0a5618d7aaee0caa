"""Time VGG features against a plain timm loop, from files, with random weights and no cache."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from common import random_vgg, timed, timm_loop
from PIL import Image

import hybridfeat as hf


def write_pictures(folder, count):
    """Write phantoms that span 0 to 255, so that both sides see the same input."""
    paths = [folder / f"{i}.png" for i in range(count)]
    images = hf.make_phantoms(count, n_slices=1, size=224, random_state=0).images
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(np.uint8(255 * np.asarray(image))).save(path)
    return paths


def compare(name, paths, folder):
    model = random_vgg(name)
    torch.save(model.state_dict(), folder / "weights.pth")
    ours = hf.DeepFeatures(name, weights=folder / "weights.pth", device="cpu", cache=False)
    ours.transform(paths[:2]), timm_loop(model, paths[:2])  # loading is timed for neither
    for count, batch_size in [(len(paths), 32), (len(paths), 1), (1, 1)]:
        features, seconds = timed(ours.transform, paths[:count])
        expected, peer = timed(timm_loop, model, paths[:count], batch_size)
        error = np.linalg.norm(features - expected) / np.linalg.norm(expected)
        print(
            f"{name}, {count} images: hybridfeat {count / seconds:.1f}/s, timm in batches of "
            f"{batch_size} {count / peer:.1f}/s, ratio {peer / seconds:.2f}, error {error:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=64)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        pictures = write_pictures(Path(temporary), options.images)
        for backbone in ("vgg19", "vgg16"):
            compare(backbone, pictures, Path(temporary))
