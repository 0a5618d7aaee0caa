"""The figures of a result, drawn once as SVG for the report and for a paper."""

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from ..evaluation import PairedScores, Scores
from . import _fit_plots as fit
from . import _plots as plots
from ._tables import at_each_unit, models_of


class Drawing(NamedTuple):
    name: str  # This names its file.
    title: str
    svg: str


def _draw(
    name: str,
    title: str,
    plot: Callable[..., Any],
    result: Any,
    size: tuple[float, float] = (4.4, 3.9),
) -> Drawing:
    figure, text = Figure(size, layout="constrained"), io.StringIO()
    # Labels stay text in the file, so the viewer's fonts supply any letter that matplotlib's lack.
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": name}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plot(result, ax=figure.add_subplot())
        figure.savefig(text, format="svg", metadata={"Date": None})
    return Drawing(name, title, text.getvalue())


def overview(result: Scores | PairedScores) -> list[Drawing]:
    """Draw the ROC and calibration curves of all the models together, at each unit."""
    drawings = []
    for level in at_each_unit(result):
        models = list(models_of(level).values())
        unit = models[0].unit
        if any(map(plots.has_roc, models)):
            drawings.append(_draw(f"roc_per_{unit}", "ROC", plots.plot_roc, level))
        if any(e.outcomes.are_probabilities and e.is_scored.any() for e in models):
            drawings.append(
                _draw(f"calibration_per_{unit}", "Calibration", plots.plot_calibration, level)
            )
    return drawings


def importance(e: Scores) -> list[Drawing]:
    if e.importance is None:
        return []
    size = 6.4, 1.4 + 0.24 * len(e.importance)
    return [_draw("importance", "Importance", plots.plot_importance, e, size)]


def details(e: Scores, *, with_roc: bool) -> list[Drawing]:
    """Draw one model's confusion, and what its fits chose and learned."""
    side = min(max(4.4, 0.45 * len(e.classes)), 16)
    drawings = [
        _draw(
            f"confusion_per_{level.unit}",
            "Confusion matrix",
            plots.plot_confusion,
            level,
            (side, side - 0.5),
        )
        for level in at_each_unit(e)
    ]
    wanted = [
        (
            "roc_by_class",
            "ROC",
            plots.plot_roc,
            with_roc and len(e.classes) > 2 and plots.has_roc(e),
        ),
        ("sigma", "Search over sigma", fit.plot_sigma, fit.sigma_curves(e)),
        ("pca", "PCA", fit.plot_pca_variance, fit.estimators_with(e, "widths_")),
        ("history", "Learning curve", fit.plot_history, fit.estimators_with(e, "history_")),
    ]
    return drawings + [_draw(name, title, plot, e) for name, title, plot, can in wanted if can]
