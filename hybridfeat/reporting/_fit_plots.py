"""Plots of what fits chose and learned. Each takes a model, an evaluation or a comparison."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..engine import parts_with
from ..evaluation import PairedScores, Scores
from ._plots import curve_name, prepare_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def estimators_with(fitted: Any, attribute: str) -> list[Any]:
    """Give the estimators that have a fitted attribute, within a model or an evaluation."""
    models = fitted.models if isinstance(fitted, Scores) else [fitted]
    return [part for model in models for part in parts_with(model, attribute)]


def _in_each(fitted: Any, find: Callable[[Any], list[Any]], what: str) -> dict[str, list[Any]]:
    """Give what ``find`` finds in each model of a comparison, or in the one model."""
    models = fitted.evaluations if isinstance(fitted, PairedScores) else {"": fitted}
    if not (found := {name: own for name, one in models.items() if (own := find(one))}):
        raise ValueError(f"There is no {what} in this.")
    return found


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
    """Plot inner-fold scores by sigma, for a search, a pipeline with one, or a result."""
    searches = _in_each(fitted, sigma_curves, "fitted search over sigma")
    ax = prepare_axes(
        ax, title="Search over sigma", xlabel="Sigma", ylabel="Score in the inner folds"
    )
    for number, (name, curves) in enumerate(searches.items()):
        for curve in curves:
            ax.plot(curve.index, curve, color=f"C{number}", alpha=0.25)
        mean = pd.concat(curves, axis=1).mean(axis=1)
        ax.plot(mean.index, mean, "o-", color=f"C{number}", markersize=3, label=curve_name(name))
    if any(searches):
        ax.legend()
    return ax


def _variances(fitted: Any) -> list[tuple[str, np.ndarray]]:
    fusion = next(iter(estimators_with(fitted, "widths_")), None)
    if fusion is None:
        return []
    hybrid = next(iter(estimators_with(fitted, "fusion_")), None)
    names = hybrid.transformers_ if hybrid else [f"block {i}" for i in range(len(fusion.widths_))]
    return list(zip(names, fusion.explained_variance_ratio_, strict=True))


def plot_pca_variance(fitted: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each block's cumulative variance, for a fusion, a pipeline or a result."""
    fusions = _in_each(fitted, _variances, "fitted fusion")
    ax = prepare_axes(
        ax, title="PCA", xlabel="Components", ylabel="Share of the block's variance", xscale="log"
    )
    for name, blocks in fusions.items():
        for block, ratios in blocks:
            ax.plot(np.arange(1, len(ratios) + 1), ratios.cumsum(), label=curve_name(name, block))
    ax.legend(loc="lower right")
    return ax


def plot_history(fitted: Any, *, metric: str = "loss", ax: Axes | None = None) -> Axes:
    """Plot "loss" or "accuracy" by epoch, for a network, a pipeline or a result."""

    def histories(one: Any) -> list[dict[str, Any]]:
        return [p.history_ for p in estimators_with(one, "history_") if metric in p.history_]

    networks = _in_each(fitted, histories, f"trained network with a history of {metric!r}")
    ax = prepare_axes(ax, title="Learning curve", xlabel="Epoch", ylabel=metric.capitalize())
    parts = {metric: "training", f"val_{metric}": "validation"}
    for number, (name, key) in enumerate((name, key) for name in networks for key in parts):
        for i, h in enumerate(h for h in networks[name] if key in h):
            label = None if i else curve_name(name, parts[key])
            ax.plot(h["epoch"], h[key], ".-", color=f"C{number}", alpha=0.7, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax
