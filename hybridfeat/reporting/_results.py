"""``Evaluation``, ``Comparison`` and ``Audit``: results that show and write themselves."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ..engine import library_versions
from ..evaluation import Findings, PairedScores, Scores
from ..io import PathLike, write_csv, write_text
from ._report import render_report, render_summary
from ._text import page, with_intervals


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
        return page(self.summary, [self.counts], self.findings)

    def _repr_html_(self) -> str:
        return render_summary(self.summary, [self.counts], self.findings)


class _Result:
    """What both kinds of result can do: show themselves, and write themselves."""

    evaluations: dict[str, Any]

    def tables(self) -> list[pd.DataFrame]:
        """Give the main figures as text, with 95% intervals in brackets."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Give the figures, notes, settings and versions in plain types."""
        raise NotImplementedError

    def _dice_tables(self) -> list[pd.DataFrame]:
        rows = {
            name or "Dice": [len(dice), *(f"{v:.2f}" for v in dice.agg(["mean", "median", "min"]))]
            for name, evaluation in self.evaluations.items()
            if (dice := evaluation.dice) is not None
        }
        columns = ["patients", "mean Dice", "median", "lowest"]
        return [pd.DataFrame.from_dict(rows, "index", columns=columns)] if rows else []

    @property
    def _first(self) -> "Evaluation":
        return next(iter(self.evaluations.values()))

    def __repr__(self) -> str:
        return page(self._first.summary, self.tables(), self._first.notes)

    def _repr_html_(self) -> str:
        return render_summary(self._first.summary, self.tables(), self._first.notes)

    def to_html(self, path: PathLike) -> None:
        """Write the report: one page that needs no other file."""
        write_text(render_report(self.evaluations, self.tables()), path)

    def write(self, folder: PathLike) -> None:
        """Write ``report.html``, ``metrics.json`` and ``predictions.csv`` into a folder."""
        tables = [
            e.predictions.assign(**({"model": name} if name else {}))
            for name, e in self.evaluations.items()
        ]
        write_csv(pd.concat(tables), Path(folder, "predictions.csv"))
        write_text(json.dumps(self.to_dict(), indent=2, default=str), Path(folder, "metrics.json"))
        self.to_html(Path(folder, "report.html"))


class Evaluation(Scores, _Result):
    """The result of ``evaluate`` or ``evaluate_fitted``.

    Attributes
    ----------
    predictions : DataFrame
        One row per tested image, indexed by its place in ``X``: true, predicted, fold, group,
        leaked, ``proba_<class>``, and the path and slice of images from files.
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
        scored = self.predictions[self.is_scored]
        who = (
            f" of {scored['group'].nunique()} patients"
            if self.patient_wise
            else ", not patient-wise"
        )
        rates = (
            "Rates are macro means"
            if self.pos_label is None
            else f"Positive class: {self.pos_label}"
        )
        unit = "images, with their copies" if self.study.groups is None else "patients"
        return (
            f"Scored {len(scored):,} images{who}. Folds: {self.settings['folds']}. {rates}. "
            f"In brackets: 95% intervals from resampling {unit}."
        )

    def tables(self) -> list[pd.DataFrame]:
        columns = {
            "without leaks" if self.n_leaked else "per slice": self.metrics,
            "as given": self.as_given if self.n_leaked else None,
            "per patient": self.per_patient,
        }
        return [
            with_intervals({title: table for title, table in columns.items() if table is not None}),
            *self._dice_tables(),
        ]

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python and of the libraries that bear on the result."""
        return library_versions()

    def to_dict(self) -> dict[str, Any]:
        tables = (
            "metrics",
            "as_given",
            "per_patient",
            "per_class",
            "per_fold",
            "confusion",
            "dice",
        )
        facts = ("pos_label", "patient_wise", "n_leaked", "notes", "settings", "versions")
        return {name: _plain(getattr(self, name)) for name in tables} | {
            name: getattr(self, name) for name in facts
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

    def tables(self) -> list[pd.DataFrame]:
        tables = [with_intervals({name: e.metrics for name, e in self.evaluations.items()})]
        if self._first.n_leaked:
            tables.append(
                with_intervals(
                    {f"{name}, as given": e.as_given for name, e in self.evaluations.items()}
                )
            )
        if self.pairs:
            tables.append(
                with_intervals(
                    {f"{a} minus {b}": table for (a, b), table in self.pairs.items()}, "+"
                )
            )
        return tables + self._dice_tables()

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": {name: e.to_dict() for name, e in self.evaluations.items()},
            "differences": [
                {"model": a, "baseline": b, "metrics": _plain(t)}
                for (a, b), t in self.pairs.items()
            ],
        }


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
