"""The HTML report."""

import base64
import io
from collections.abc import Callable
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import sklearn
from matplotlib.figure import Figure
from PIL import Image
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from ..evaluation import Scores, confidence_bins
from ..prediction import can_locate, locate
from . import _plots as plots
from ._heat_maps import first_sequence, overlay
from ._text import plain

_GALLERY = 12
_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


def render_summary(title: str, tables: list[pd.DataFrame], notes: list[str]) -> str:
    return _templates.get_template("summary.html").render(title=title, tables=tables, notes=notes)


def render_report(evaluations: dict[str, Any], tables: list[pd.DataFrame]) -> str:
    first = next(iter(evaluations.values()))
    sections = [
        {
            "name": name,
            "evaluation": e,
            "plots": _plots(e) if e.is_scored.any() else [],
            "errors": _errors(e),
            "heat_maps": _heat_maps(e),
            "estimator": _describe(e.estimator),
        }
        for name, e in evaluations.items()
    ]
    return _templates.get_template("report.html").render(
        title=first.summary,
        tables=tables,
        notes=first.notes,
        first=first,
        sections=sections,
        plain=plain,
    )


def _describe(model: Any) -> str:
    with sklearn.config_context(print_changed_only=False):
        return (
            clone(model).__repr__(N_CHAR_MAX=10_000)
            if isinstance(model, sklearn.base.BaseEstimator)
            else repr(model)
        )


def _embedded(kind: str, save: Callable[[io.BytesIO], Any]) -> str:
    save(content := io.BytesIO())
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _plots(e: Scores) -> list[tuple[str, str]]:
    o = e.outcomes
    wanted: dict[Callable[..., Any], Any] = {
        plots.plot_confusion: True,
        plots.plot_roc: o.scores is not None and len(set(o.true)) > 1,
        plots.plot_calibration: o.are_probabilities,
        plots.plot_sigma: plots.sigma_curves(e),
        plots.plot_pca_variance: plots.estimators_with(e, "widths_"),
        plots.plot_history: plots.estimators_with(e, "history_"),
    }
    return [_draw(plot, e) for plot, possible in wanted.items() if possible]


def _draw(plot: Callable[..., Any], e: Scores) -> tuple[str, str]:
    figure = Figure((4, 3.5), 150, layout="constrained")
    title = plot(e, ax=figure.add_subplot()).get_title()
    return title, _embedded("png", lambda file: figure.savefig(file, format="png"))


def _picture(pixels: np.ndarray) -> str:
    picture = Image.fromarray((255 * pixels).astype(np.uint8))
    picture.thumbnail((256, 256))
    return _embedded("jpeg", lambda file: picture.save(file, "JPEG", quality=85))


def _scored(e: Scores) -> pd.DataFrame:
    table = e.predictions[e.is_scored]
    confidence = confidence_bins(e.outcomes)[0] if e.outcomes.are_probabilities else np.nan
    return table.assign(confidence=confidence, row=table.index)


def _errors(e: Scores) -> list[dict[str, Any]]:
    """The most confident errors, one per patient."""
    table = _scored(e).query("true != predicted")
    table = table.sort_values("confidence", ascending=False, kind="stable")
    return _cards(e, table.drop_duplicates("group"), heat=False)


def _heat_maps(e: Scores) -> list[dict[str, Any]]:
    """Held-out images drawn at random, the classes in turn, if the model can locate."""
    if not e.study.images or not can_locate(e.models[0]):
        return []
    table = _scored(e).sample(frac=1, random_state=0).drop_duplicates(["group", "true"])
    return _cards(e, table.iloc[table.groupby("true").cumcount().argsort(kind="stable")], heat=True)


def _cards(e: Scores, table: pd.DataFrame, heat: bool) -> list[dict[str, Any]]:
    cards = table.head(_GALLERY).to_dict("records")
    for card in cards:
        image = e.study.images[card["row"]] if e.study.images else None
        card["name"] = image.name if image and image.path else f"row {card['row']}"
        if image:
            pixels, model = first_sequence(image), e.models[card["fold"]]
            if heat and can_locate(model):
                X = _safe_indexing(e.study.X, [card["row"]])
                pixels = overlay(pixels, locate(model, X)[0])
            card["picture"] = _picture(pixels)
    return cards
