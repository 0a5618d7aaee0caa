"""What the benchmarks share: the data folder, folds, and printing."""

import argparse
import os
import time
from pathlib import Path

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


def run(model, data, folds=5):
    """Evaluate by patient, in stratified folds or in those of a column."""
    cv = PredefinedSplit(data.frame[folds]) if isinstance(folds, str) else folds
    return hf.evaluate(model, data.images, data.target, groups=data.groups, cv=cv)


def interval(value, low, high):
    return f"{100 * value:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def accuracy(result):
    return interval(*result.metrics.loc["accuracy"])
