"""``Evaluation``, ``Comparison`` and ``Audit``: results that show and write themselves."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..engine import library_versions
from ..evaluation import Findings, PairedScores, Scores
from ..io import PathLike, write_csv, write_text
from . import _answer
from ._folder import write_paper
from ._methods import methods
from ._report import Report, render_summary
from ._tables import leading_models, main_tables
from ._text import page


class Audit(Findings):
    """The result of ``audit``.

    Attributes
    ----------
    counts : DataFrame
        Images, distinct images and patients of each class.
    copies : DataFrame
        One row per image that has a copy, indexed by its place in the data set. Copies share the
        column ``copy``.
    conflicts : DataFrame
        The rows of ``copies`` whose copies have different labels.
    leaks : DataFrame
        For each pair of given splits, the later one's images that have a copy, or their patient,
        in the earlier one. For numbered folds, each fold against all the others.
    shortcut : float or None
        The cross-validated balanced accuracy of a tree that sees only image size and format.
    """

    def __repr__(self) -> str:
        return page([self.summary], {"": self.counts}, self.findings)

    def _repr_html_(self) -> str:
        return render_summary([self.summary], {"": self.counts}, self.findings)


class _Result:
    """What both kinds of result can do: show themselves, and write themselves."""

    evaluations: dict[str, Any]

    @property
    def _shown(self) -> Any:
        """An evaluation that has baselines is shown beside them."""
        return getattr(self, "comparison", None) or self

    def tables(self) -> list[pd.DataFrame]:
        """Give the main figures as text, with 95% intervals in brackets."""
        return [table.frame for table in main_tables(self._shown)]

    @property
    def answer(self) -> str:
        """What the study found, in plain sentences."""
        return " ".join(_answer.answer(self._shown))

    @property
    def caveats(self) -> list[str]:
        """The ``notes``, after any warnings that the figures themselves call for."""
        return _answer.notes(self._shown)

    @property
    def methods(self) -> str:
        """A methods paragraph from the settings that ran, with versions, and its references."""
        paragraph, references = methods(self._shown)
        return "\n".join([paragraph, "", *references])

    def to_dict(self) -> dict[str, Any]:
        """Give the figures, notes, settings and versions in plain types."""
        raise NotImplementedError

    def _summary(self) -> tuple[list[str], dict[str, pd.DataFrame], list[str]]:
        first = next(iter(leading_models(self._shown).values()))
        tables = {table.title: table.frame for table in main_tables(self._shown)}
        return [self.answer, first.summary], tables, self.caveats

    def __repr__(self) -> str:
        return page(*self._summary())

    def _repr_html_(self) -> str:
        return render_summary(*self._summary())

    def to_html(self, path: PathLike) -> None:
        """Write the report: one page that needs no other file."""
        write_text(Report(self._shown).html(), path)

    def write(self, folder: PathLike) -> None:
        """Write ``report.html``, ``metrics.json``, ``predictions.csv`` and ``paper/`` in a folder.

        ``paper/`` has the methods, each table as CSV and LaTeX, and each figure as SVG.
        """
        shown = self._shown
        tables = [
            e.predictions.assign(**({"model": name} if name else {}))
            for name, e in shown.evaluations.items()
        ]
        write_csv(pd.concat(tables), Path(folder, "predictions.csv"))
        write_text(json.dumps(shown.to_dict(), indent=2, default=str), Path(folder, "metrics.json"))
        report = Report(shown)
        write_text(report.html(), Path(folder, "report.html"))
        write_paper(report.paper_files(), Path(folder, "paper"))


class Evaluation(Scores, _Result):
    """The result of ``evaluate`` or ``evaluate_fitted``.

    Attributes
    ----------
    predictions : DataFrame
        One row per tested image, indexed by its place in ``X``: true, predicted, fold, group,
        leaked, ``proba_<class>``, and the path and slice of images from files. Repeated folds
        give each image a row for each ``repeat``.
    unit : str
        What the figures count: "patient", "scan", "slice", or a "row" of numbers.
    comparison : Comparison or None
        For a model with clinical columns: it, those columns alone, and the images alone.
    n_leaked : int
        Test images whose patient or copy was in training. They count in ``as_given`` alone.
    classes : array
    pos_label : the positive one of two classes, or None
    patient_wise : bool
        Whether the patients were known, and not just guessed from file names.
    notes : list of str
        What the figures do and do not show.
    models : list
        The fitted estimator of each fold.
    settings : dict
        What is needed to repeat the run. Entries that are added appear in the report.
    """

    comparison: Comparison | None = None

    @property
    def evaluations(self) -> dict[str, Any]:  # type: ignore[override]
        return {"": self}

    @cached_property
    def audit(self) -> Audit | None:
        """The audit of the images, or None if ``X`` has none."""
        s = self.study
        return None if s.images is None else Audit(s.images, s.y, s.groups, None, s.copies)

    @property
    def summary(self) -> str:
        """What was scored, in a sentence."""
        return _answer.summary(self)

    @property
    def score(self) -> dict[str, Any]:
        """The main figure and what it means, for ``save(model, path, score=...)``."""
        metric, level = self.chance
        return {
            "metric": metric,
            **_plain(self.metrics)[metric],
            "chance": level,
            "beats_chance": self.beats_chance,
            "folds": self.settings["folds"],
            "patient_wise": self.patient_wise,
            "text": _answer.verdict(self),
        }

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python and of the libraries that bear on the result."""
        return library_versions()

    def to_dict(self) -> dict[str, Any]:
        tables = (
            "metrics as_given per_patient per_class auc_per_class per_fold per_repeat confusion"
        )
        facts = (
            "unit pos_label patient_wise beats_chance unfamiliar n_leaked notes settings versions"
        )
        return {
            **{name: _plain(getattr(self, name)) for name in [*tables.split(), "dice"]},
            **{name: _records(getattr(self, name)) for name in ("subgroups", "importance")},
            **{name: getattr(self, name) for name in facts.split()},
        }


class Comparison(PairedScores, _Result):
    """The result of ``compare``. ``comparison[name]`` is one estimator's ``Evaluation``.

    Attributes
    ----------
    metrics : DataFrame
        Value, low and high, indexed by model and metric.
    differences : DataFrame
        The paired differences, model minus baseline, indexed by model, baseline and metric.
    """

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": {name: e.to_dict() for name, e in self.evaluations.items()},
            "differences": _differences(self),
            "differences_per_patient": self.by_patient and _differences(self.by_patient),
        }


def _differences(result: Comparison) -> list[dict[str, Any]]:
    return [{"model": a, "baseline": b, "metrics": _plain(t)} for (a, b), t in result.pairs.items()]


def _records(table: pd.DataFrame | None) -> Any:
    return None if table is None else json.loads(table.reset_index().to_json(orient="records"))


def _plain(table: pd.DataFrame | None) -> Any:
    """Give a table as JSON's types, in which NaN is null."""
    if table is None:
        return None
    # A class may be called "macro", like the row of means below it.
    names = [
        f"{n} (class)" if d else n
        for n, d in zip(table.index, table.index.duplicated("last"), strict=True)
    ]
    return json.loads(table.set_axis(names).to_json(orient="index"))
