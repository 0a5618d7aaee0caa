"""What the benchmarks share: the data folder, the plain timm loop, and printing."""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sklearn.model_selection import PredefinedSplit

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


def timm_loop(model, paths, batch_size=32):
    """The peer: VGG's block 4 and 5 means from files, as a notebook would compute them."""
    mean, std = (torch.tensor(model.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    split = [i for i, layer in enumerate(model.features) if isinstance(layer, torch.nn.MaxPool2d)][
        3
    ] + 1
    rows = []
    with torch.inference_mode():
        for start in range(0, len(paths), batch_size):
            batch = [
                Image.open(path).resize((224, 224), Image.Resampling.BILINEAR)
                for path in paths[start : start + batch_size]
            ]
            x = torch.from_numpy(np.stack(batch))[:, None] / 255
            block4 = model.features[:split]((x - mean) / std)
            rows.append(
                torch.cat([block4.mean((2, 3)), model.features[split:](block4).mean((2, 3))], 1)
            )
    return torch.cat(rows).numpy()


def random_vgg(name):
    torch.manual_seed(0)
    return timm.create_model(name).eval()


def run(model, data, folds=5):
    """Evaluate by patient, in stratified folds or in those of a column."""
    cv = PredefinedSplit(data.frame[folds]) if isinstance(folds, str) else folds
    return hf.evaluate(model, data.images, data.target, groups=data.groups, cv=cv)


def interval(value, low, high):
    return f"{100 * value:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def accuracy(result):
    return interval(*result.metrics.loc["accuracy"])
