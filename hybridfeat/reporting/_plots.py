"""Plots. Each takes a matplotlib ``ax``, makes a new figure without one, and returns the axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import auc, roc_curve

from ..engine import parts_with, resize
from ..evaluation import Scores, confidence_bins
from ..io import as_slices
from ..texture import contourlet, curvelet, dwt
from ._heat_maps import first_sequence, overlay

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRANSFORMS: dict[str, Any] = {"dwt": dwt, "curvelet": curvelet, "contourlet": contourlet}


def _axes(ax: Axes | None, **labels: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def _text(label: Any) -> str:
    """Keep matplotlib from reading a label as mathematics, or hiding it from a legend."""
    text = str(label).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def estimators_with(fitted: Any, attribute: str) -> list[Any]:
    """Give the estimators that have a fitted attribute, within a model or an evaluation."""
    models = fitted.models if isinstance(fitted, Scores) else [fitted]
    return [part for model in models for part in parts_with(model, attribute)]


def plot_confusion(evaluation: Scores, *, ax: Axes | None = None) -> Axes:
    """Plot the counts, shaded by their share of the true class."""
    counts = evaluation.confusion.to_numpy()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    ax = _axes(ax, title="Confusion matrix", xlabel="Predicted", ylabel="True")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        ax.text(
            column,
            row,
            str(count),
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.5 else "black",
        )
    names = [_text(label) for label in evaluation.classes]
    ax.set_xticks(range(len(names)), names, rotation=30, ha="right")
    ax.set_yticks(range(len(names)), names)
    return ax


def plot_roc(evaluation: Scores, *, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve of the positive class, or of each class against the rest."""
    o = evaluation.outcomes
    if o.scores is None or len(set(o.true)) < 2:
        raise ValueError("A ROC curve needs a classifier with scores, and two classes in the test.")
    ax = _axes(ax, title="ROC", xlabel="1 - specificity", ylabel="Sensitivity")
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for c in np.unique(o.true) if o.positive is None else [o.positive]:
        x, y, _ = roc_curve(o.true == c, np.unique(o.scores[:, c], return_inverse=True)[1])
        ax.plot(x, y, label=f"{_text(evaluation.classes[c])} (AUC {auc(x, y):.3f})")
    ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_calibration(evaluation: Scores, *, ax: Axes | None = None) -> Axes:
    """Plot how often predictions are right against their probability. Area shows their number."""
    if not evaluation.outcomes.are_probabilities:
        raise ValueError("A calibration plot needs a classifier with predict_proba.")
    confidence, correct, bins = confidence_bins(evaluation.outcomes)
    points = pd.DataFrame({"x": confidence, "y": correct}).groupby(bins)
    means = points.mean()
    ax = _axes(
        ax, title="Calibration", xlabel="Probability of the predicted class", ylabel="Share right"
    )
    ax.plot([0, 1], [0, 1], ":", color="grey")
    ax.plot(means["x"], means["y"])
    ax.scatter(means["x"], means["y"], 10 + 200 * points.size() / len(bins))
    return ax


def sigma_curves(fitted: Any) -> list[pd.Series]:
    """Give the best score at each sigma, for each search within a model or an evaluation."""
    return [
        pd.Series(results["mean_test_score"])
        .groupby(np.ma.filled(results[key].astype(float), np.nan))
        .max()
        for results in (search.cv_results_ for search in estimators_with(fitted, "cv_results_"))
        for key in results
        if key == "param_sigma" or (key.startswith("param_") and key.endswith("__sigma"))
    ]


def plot_sigma(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Plot inner-fold scores by sigma, for a search, a pipeline with one, or an ``Evaluation``."""
    if not (curves := sigma_curves(fitted)):
        raise ValueError("There is no fitted search over sigma in this.")
    ax = _axes(ax, title="Search over sigma", xlabel="Sigma", ylabel="Score in the inner folds")
    for curve in curves:
        ax.plot(curve.index, curve, color="C0", alpha=0.25)
    mean = pd.concat(curves, axis=1).mean(axis=1)
    ax.plot(mean.index, mean, "o-", color="C0", markersize=3)
    return ax


def plot_pca_variance(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each block's cumulative variance, for a fusion, a pipeline or an ``Evaluation``."""
    fusion = next(iter(estimators_with(fitted, "widths_")), None)
    if fusion is None:
        raise ValueError("There is no fitted fusion in this.")
    hybrid = next(iter(estimators_with(fitted, "fusion_")), None)
    names = hybrid.transformers_ if hybrid else [f"block {i}" for i in range(len(fusion.widths_))]
    ax = _axes(
        ax, title="PCA", xlabel="Components", ylabel="Share of the block's variance", xscale="log"
    )
    for name, ratios in zip(names, fusion.explained_variance_ratio_, strict=True):
        ax.plot(np.arange(1, len(ratios) + 1), ratios.cumsum(), label=name)
    ax.legend(loc="lower right")
    return ax


def plot_history(fitted: Any, *, metric: str = "loss", ax: Axes | None = None) -> Axes:
    """Plot "loss" or "accuracy" by epoch, for a network, a pipeline or an ``Evaluation``."""
    histories = [part.history_ for part in estimators_with(fitted, "history_")]
    if not histories or metric not in histories[0]:
        raise ValueError(f"There is no trained network with a history of {metric!r} in this.")
    ax = _axes(ax, title="Learning curve", xlabel="Epoch", ylabel=metric.capitalize())
    for colour, key, label in [("C0", metric, "training"), ("C1", f"val_{metric}", "validation")]:
        for i, h in enumerate(h for h in histories if key in h):
            ax.plot(h["epoch"], h[key], ".-", color=colour, alpha=0.7, label=None if i else label)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def plot_heat_map(image: Any, heat: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Plot one of ``locate``'s heat maps over its image, and the outline of the image's mask."""
    (image,) = as_slices([image])
    ax = _axes(ax)
    ax.imshow(overlay(first_sequence(image), heat))
    if (mask := image.mask) is not None and mask.any():
        ax.contour(mask, [0.5], colors="cyan", linewidths=0.8)
    ax.set_axis_off()
    return ax


def plot_subbands(image: Any, *, transform: str = "curvelet", ax: Axes | None = None) -> Axes:
    """Plot the magnitudes of an image's "dwt", "curvelet" or "contourlet" bands, by scale."""
    if transform not in _TRANSFORMS:
        raise ValueError(f"transform={transform!r} is not one of {', '.join(_TRANSFORMS)}.")
    scales = _TRANSFORMS[transform](resize(first_sequence(as_slices([image])[0]), 224)[0, 0])
    width = max(map(len, scales))
    ax = _axes(ax, title=f"Sub-bands: {transform}", xlabel="Direction")
    for row, bands in enumerate(scales):
        top = max(float(band.abs().quantile(0.995)) for band in bands)
        for column, band in enumerate(bands):
            ax.imshow(
                band.abs().numpy(),
                "gray",
                vmin=0,
                vmax=top,
                extent=(column - 0.48, column + 0.48, row + 0.48, row - 0.48),
            )
    ax.set(xlim=(-0.5, width - 0.5), ylim=(len(scales) - 0.5, -0.5), xticks=range(width))
    ax.set_yticks(range(len(scales)), ["low", *(f"s{i}" for i in range(1, len(scales)))])
    return ax
