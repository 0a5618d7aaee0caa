"""The HTML report."""

import base64
import io
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd
import sklearn
from matplotlib.figure import Figure
from PIL import Image
from sklearn.base import clone

from . import plots
from ._metrics import confidence_bins
from ._text import plain

if TYPE_CHECKING:
    from ._results import Evaluation

_GALLERY = 12
_templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)


def render_summary(title: str, tables: list[pd.DataFrame], notes: list[str]) -> str:
    return _templates.get_template("summary.html").render(title=title, tables=tables, notes=notes)


def render_report(evaluations: dict[str, "Evaluation"], tables: list[pd.DataFrame]) -> str:
    first = next(iter(evaluations.values()))
    sections = [
        {
            "name": name,
            "evaluation": e,
            "plots": _plots(e) if e._clean.any() else [],
            "errors": _errors(e),
            "heat_maps": _heat_maps(e),
            "estimator": _describe(e._estimator),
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


def _plots(e: "Evaluation") -> list[tuple[str, str]]:
    o = e._outcomes
    wanted: dict[Callable[..., Any], Any] = {
        plots.plot_confusion: True,
        plots.plot_roc: o.scores is not None and len(set(o.true)) > 1,
        plots.plot_calibration: o.are_probabilities,
        plots.plot_sigma: plots.sigma_curves(e),
        plots.plot_pca_variance: next(plots.fitted_parts(e, "widths_"), None) is not None,
        plots.plot_history: next(plots.fitted_parts(e, "history_"), None) is not None,
    }
    return [_draw(plot, e) for plot, possible in wanted.items() if possible]


def _draw(plot: Callable[..., Any], e: "Evaluation") -> tuple[str, str]:
    figure = Figure((4, 3.5), 150, layout="constrained")
    title = plot(e, ax=figure.add_subplot()).get_title()
    return title, _embedded("png", lambda file: figure.savefig(file, format="png"))


def _picture(pixels: np.ndarray) -> str:
    picture = Image.fromarray((255 * pixels).astype(np.uint8))
    picture.thumbnail((256, 256))
    return _embedded("jpeg", lambda file: picture.save(file, "JPEG", quality=85))


def _scored(e: "Evaluation") -> pd.DataFrame:
    table = e.predictions[e._clean]
    confidence = confidence_bins(e._outcomes)[0] if e._outcomes.are_probabilities else np.nan
    return table.assign(confidence=confidence, row=table.index)


def _errors(e: "Evaluation") -> list[dict[str, Any]]:
    """The most confident errors, one per patient."""
    table = _scored(e).query("true != predicted")
    table = table.sort_values("confidence", ascending=False, kind="stable")
    return _cards(e, table.drop_duplicates("group"), heat=False)


def _heat_maps(e: "Evaluation") -> list[dict[str, Any]]:
    """Held-out images drawn at random, the classes in turn, if the model can locate."""
    if not e._study.images or next(plots.fitted_parts(e, "locate"), None) is None:
        return []
    table = _scored(e).sample(frac=1, random_state=0).drop_duplicates(["group", "true"])
    return _cards(e, table.iloc[table.groupby("true").cumcount().argsort(kind="stable")], heat=True)


def _cards(e: "Evaluation", table: pd.DataFrame, heat: bool) -> list[dict[str, Any]]:
    cards = table.head(_GALLERY).to_dict("records")
    for card in cards:
        image = e._study.images[card["row"]] if e._study.images else None
        card["name"] = image.name if image and image.path else f"row {card['row']}"
        if image:
            pixels = np.asarray(image)
            locator = next(plots.fitted_parts(e.models[card["fold"]], "locate"), None)
            if heat and locator:
                pixels = plots.overlay(pixels, locator.locate([image])[0])
            card["picture"] = _picture(pixels)
    return cards
