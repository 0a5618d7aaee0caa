"""What the benchmarks share: the data folder, the plain timm loop, and printing."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

import hybridfeat as hf


def parser(description):
    """Give a parser with --data, the folder of the data sets, and --cache."""
    result = argparse.ArgumentParser(description=description)
    data = os.environ.get("HYBRIDFEAT_DATA")
    result.add_argument(
        "--data", type=Path, default=data, required=not data, help="default: $HYBRIDFEAT_DATA"
    )
    result.add_argument("--cache", default=True, help="a folder that keeps features between runs")
    return result


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def read_grey(paths):
    pictures = [Image.open(path).resize((224, 224), Image.Resampling.BILINEAR) for path in paths]
    return torch.from_numpy(np.stack(pictures)[:, None].astype(np.float32) / 255)


def scaled(images):
    mean, std = (
        images.new_tensor(v).view(3, 1, 1) for v in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    )
    return (images - mean) / std


class VGGMeans(torch.nn.Module):
    """The means of the maps after blocks 4 and 5 of timm's VGG."""

    def __init__(self, model):
        super().__init__()
        pools = [
            i for i, layer in enumerate(model.features) if isinstance(layer, torch.nn.MaxPool2d)
        ]
        self.front, self.back = model.features[: pools[3] + 1], model.features[pools[3] + 1 :]

    def forward(self, images):
        block4 = self.front(scaled(images))
        return torch.cat([block4.mean((2, 3)), self.back(block4).mean((2, 3))], 1)


@torch.inference_mode()
def timm_loop(model, paths, batch_size=32):
    """The peer: features from files, as a notebook would compute them."""
    starts = range(0, len(paths), batch_size)
    return torch.cat([model(read_grey(paths[i : i + batch_size])) for i in starts]).numpy()


def run(model, data, folds=5):
    """Evaluate by patient, in stratified folds or in those of a column."""
    from sklearn.model_selection import PredefinedSplit  # The peers' processes do not need it.

    cv = PredefinedSplit(data.frame[folds]) if isinstance(folds, str) else folds
    return hf.evaluate(model, data.images, data.target, groups=data.groups, cv=cv)


def interval(value, low, high):
    return f"{100 * value:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def accuracy(result):
    return interval(*result.metrics.loc["accuracy"])
