"""Plots of an evaluation or a comparison.

Each takes a matplotlib ``ax``, makes a new figure without one, and returns the axes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from ..evaluation import PairedScores, Scores, confidence_bins
from ._tables import models_of
from ._text import amount

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_NAME = 40


def prepare_axes(ax: Axes | None, **labels: Any) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def curve_name(*parts: Any) -> str:
    """Join names so that matplotlib neither reads them as mathematics nor hides them."""
    names = ("".join(filter(str.isprintable, str(part))) for part in parts)
    short = (n if len(n) <= _LONGEST_NAME else f"{n[: _LONGEST_NAME - 3]}..." for n in names if n)
    text = ": ".join(short).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _unit(models: dict[str, Scores]) -> str:
    return f"per {next(iter(models.values())).unit}"


def plot_confusion(evaluation: Scores | PairedScores, *, ax: Axes | None = None) -> Axes:
    """Plot the counts, shaded by their share of the true class. Models stand side by side."""
    models = models_of(evaluation)
    ax = prepare_axes(ax, title=f"Confusion matrix, {_unit(models)}")
    if isinstance(evaluation, Scores):
        _draw_confusion(evaluation.confusion, ax)
        return ax
    ax.set_axis_off()
    for place, (name, e) in enumerate(models.items()):
        inset = ax.inset_axes(((place + 0.1) / len(models), 0, 0.85 / len(models), 0.9))
        _draw_confusion(e.confusion, inset)
        inset.set(title=curve_name(name), **({"ylabel": "", "yticks": []} if place else {}))
    return ax


def _draw_confusion(confusion: pd.DataFrame, ax: Axes) -> None:
    counts = confusion.to_numpy()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        ax.text(column, row, amount(count), ha="center", va="center", color=colour)
    names = list(map(curve_name, confusion.index))
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if max(map(len, names)) > 4 else {}
    ax.set_xticks(range(len(names)), names, **slant)
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel="Predicted", ylabel="True")


def has_roc(e: Scores) -> bool:
    return e.outcomes.scores is not None and len(set(e.outcomes.true)) > 1


def _roc_curves(e: Scores) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    o = e.outcomes
    assert o.scores is not None
    return {
        c: roc_curve(o.true == c, np.unique(o.scores[:, c], return_inverse=True)[1])[:2]
        for c in (np.unique(o.true) if o.positive is None else [o.positive])
    }


def plot_roc(evaluation: Scores | PairedScores, *, ax: Axes | None = None) -> Axes:
    """Plot the ROC curve of the positive class, or of each class against the rest.

    A comparison gets a curve for each model, which with more than two classes is their mean.
    """
    models = {name: e for name, e in models_of(evaluation).items() if has_roc(e)}
    if not models:
        raise ValueError("A ROC curve needs a classifier with scores, and two classes in the test.")
    ax = prepare_axes(
        ax, title=f"ROC, {_unit(models)}", xlabel="1 - specificity", ylabel="Sensitivity"
    )
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for name, e in models.items():
        curves, mean_auc = _roc_curves(e), e.metrics.loc["auc", "value"]
        if isinstance(evaluation, PairedScores) and len(curves) > 1:
            grid = np.linspace(0, 1, 501)
            mean = np.mean([np.interp(grid, *curve) for curve in curves.values()], axis=0)
            ax.plot([0, *grid], [0, *mean], label=f"{curve_name(name)} (mean AUC {mean_auc:.3f})")
            continue
        for c, curve in curves.items():
            title = curve_name(name or e.classes[c])
            ax.plot(*curve, label=f"{title} (AUC {e.per_class['auc'].iloc[c]:.3f})")
    ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_calibration(evaluation: Scores | PairedScores, *, ax: Axes | None = None) -> Axes:
    """Plot how often predictions are right against their probability. Area shows their number."""
    models = {name: e for name, e in models_of(evaluation).items() if e.outcomes.are_probabilities}
    if not models:
        raise ValueError("A calibration plot needs a classifier with predict_proba.")
    ax = prepare_axes(
        ax,
        title=f"Calibration, {_unit(models)}",
        xlabel="Probability of the predicted class",
        ylabel="Share right",
    )
    ax.plot([0, 1], [0, 1], ":", color="grey")
    for name, e in models.items():
        confidence, correct, bins = confidence_bins(e.outcomes)
        points = pd.DataFrame({"x": confidence, "y": correct}).groupby(bins)
        means = points.mean()
        (line,) = ax.plot(means["x"], means["y"], label=curve_name(name))
        ax.scatter(
            means["x"], means["y"], 10 + 200 * points.size() / len(bins), color=line.get_color()
        )
    if any(models):
        ax.legend(loc="upper left", fontsize="small")
    return ax


def plot_importance(
    evaluation: Scores | PairedScores, *, kind: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot how far the held-out AUC falls when features are shuffled, with 95% intervals.

    ``kind`` is "block", "sequence" or "family". By default all three are shown.
    """
    models = {n: e for n, e in models_of(evaluation).items() if e.importance is not None}
    if not models:
        raise ValueError("Importance needs a model with several groups of named features.")
    table = pd.concat({name: e.importance for name, e in models.items()})
    kinds = [k for k in ("block", "sequence", "family") if k in table.index.unique("kind")]
    if kind not in (None, *kinds):
        raise ValueError(f"kind={kind!r} is not one of {', '.join(kinds)}.")
    groups = table.index.droplevel(0).unique()
    # Each kind begins with a row for its heading.
    rows = [
        row
        for one in ([kind] if kind else kinds)
        for row in [(one, None), *(group for group in groups if group[0] == one)]
    ]
    ax = prepare_axes(ax, title=f"Importance, {_unit(models)}", xlabel="Fall in AUC when shuffled")
    ax.axvline(0, linestyle=":", color="grey")
    for number, name in enumerate(models):
        own = table.loc[name].reindex(rows)
        heights = np.arange(len(rows)) + 0.7 * (number - (len(models) - 1) / 2) / len(models)
        ax.hlines(heights, own["low"], own["high"], f"C{number}")
        ax.plot(own["value"], heights, "o", color=f"C{number}", label=curve_name(name))
    ax.set_yticks(range(len(rows)), [f"By {k}" if n is None else curve_name(n) for k, n in rows])
    for label, row in zip(ax.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if row[1] is None else "normal")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    if any(models):
        ax.legend(loc="lower right", fontsize="small")
    return ax
