"""``Evaluation`` and ``Comparison``."""

import itertools
import json
import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._versions import library_versions
from ..io._output import replacing, write_csv
from ._audit import Audit
from ._intervals import difference_table, metric_table
from ._metrics import Outcomes, class_table, headline
from ._study import Study
from ._text import page, with_intervals

PathLike = str | os.PathLike[str]


class _Result:
    """What both kinds of result can do: show themselves, and write themselves."""

    evaluations: dict[str, "Evaluation"]

    def tables(self) -> list[pd.DataFrame]:
        """Give the main figures as text, with 95% intervals in brackets."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Give the figures, notes, settings and versions in plain types."""
        raise NotImplementedError

    @property
    def _first(self) -> "Evaluation":
        return next(iter(self.evaluations.values()))

    def __repr__(self) -> str:
        return page(self._first.summary, self.tables(), self._first.notes)

    def _repr_html_(self) -> str:
        from ._report import render_summary

        return render_summary(self._first.summary, self.tables(), self._first.notes)

    def to_html(self, path: PathLike) -> None:
        """Write the report: one page that needs no other file."""
        from ._report import render_report

        content = render_report(self.evaluations, self.tables())
        with replacing(path) as temporary:
            temporary.write_text(content, encoding="utf-8")

    def write(self, folder: PathLike) -> None:
        """Write ``report.html``, ``metrics.json`` and ``predictions.csv`` into a folder."""
        tables = [
            e.predictions.assign(**({"model": name} if name else {}))
            for name, e in self.evaluations.items()
        ]
        write_csv(pd.concat(tables), Path(folder, "predictions.csv"))
        with replacing(Path(folder, "metrics.json")) as temporary:
            temporary.write_text(
                json.dumps(self.to_dict(), indent=2, default=str), encoding="utf-8"
            )
        self.to_html(Path(folder, "report.html"))


class Evaluation(_Result):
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
        Whether patient ids were given.
    notes : list of str
        What the figures do and do not show.
    models : list
        The fitted estimator of each fold.
    settings : dict
        What is needed to repeat the run. Entries that are added appear in the report.
    """

    def __init__(
        self,
        study: Study,
        table: pd.DataFrame,
        classes: np.ndarray,
        positive: int | None,
        estimator: Any,
        models: list[Any],
        settings: dict[str, Any],
    ) -> None:
        table = table.sort_index(kind="stable")
        rows = table.index.to_numpy()
        scores = table.drop(columns=["predicted", "fold", "leaked"])
        about = {
            "true": study.y[rows],
            "group": (study.units if study.groups is None else study.groups)[rows],
        }
        self.predictions = table.assign(**about)[
            ["true", "predicted", "fold", "group", "leaked", *scores]
        ]
        if study.images and study.images[0].path:
            self.predictions["path"] = [study.images[row].path for row in rows]
            self.predictions["slice"] = pd.array([study.images[row].index for row in rows], "Int64")
        true, predicted = (
            pd.Index(classes).get_indexer(self.predictions[c]) for c in ("true", "predicted")
        )
        if (predicted < 0).any():
            raise ValueError("The estimator predicts values that are not labels. Use a classifier.")
        are_probabilities = any(name.startswith("proba_") for name in scores)
        everything = Outcomes(
            true,
            predicted,
            scores.to_numpy() if scores.size else None,
            are_probabilities,
            study.units[rows],
            len(classes),
            positive,
        )
        self._clean = ~table["leaked"].to_numpy()
        self._given, self._outcomes = everything[np.arange(len(rows))], everything[self._clean]
        self._study, self._estimator, self._seed = study, estimator, settings["random_state"]
        self.classes, self.models, self.settings = classes, models, dict(settings)
        self.pos_label = None if positive is None else classes.tolist()[positive]
        self.patient_wise = study.groups is not None
        self.n_leaked = int(table["leaked"].sum())
        self.notes = list(study.notes)
        if self.n_leaked:
            self.notes.insert(
                0,
                f"{self.n_leaked} of {len(rows)} test images have their patient or a copy in "
                'training. The headline figures leave them out; "as given" counts them.'
                + ("" if self._clean.any() else " That leaves none: use folds by patient."),
            )
        if (
            self._clean.any()
            and (absent := np.setdiff1d(np.arange(len(classes)), self._outcomes.true)).size
        ):
            self.notes.append(f"No scored image is of the classes {classes[absent].tolist()}.")

    @property
    def evaluations(self) -> dict[str, "Evaluation"]:  # type: ignore[override]
        return {"": self}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The headline metrics as fractions, with the columns value, low and high (95%)."""
        return (
            metric_table(self._outcomes, self._seed)
            if self._clean.any()
            else self.as_given * np.nan
        )

    @cached_property
    def as_given(self) -> pd.DataFrame:
        """``metrics`` over all test images, leaked ones included."""
        return metric_table(self._given, self._seed) if self.n_leaked else self.metrics

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row per true class and a column per predicted class."""
        counts = self._outcomes.confusion(self._outcomes.once())[0].astype(int)
        return pd.DataFrame(
            counts, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="predicted")
        )

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """TP, FN, TN, FP and rates of each class against the rest, and their three means."""
        return class_table(self._outcomes, self.classes)

    @cached_property
    def per_fold(self) -> pd.DataFrame:
        """The headline metrics of each fold. One that a fold's classes leave undefined is NaN."""
        folds = self.predictions["fold"].to_numpy()[self._clean]
        parts = {fold: self._outcomes[folds == fold] for fold in np.unique(folds)}
        rows = [
            {"images": len(o.true)} | {k: v[0] for k, v in headline(o, o.once()).items()}
            for o in parts.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(parts), name="fold"))

    @cached_property
    def per_patient(self) -> pd.DataFrame | None:
        """``metrics`` of each patient's mean probabilities. None unless each has one label."""
        if not (self.patient_wise and self._clean.any()):
            return None
        if pd.Series(self._study.y).groupby(self._study.groups).nunique().max() > 1:
            return None
        o = self._outcomes
        _, first, patients = np.unique(
            self.predictions["group"][self._clean], return_index=True, return_inverse=True
        )
        votes = np.eye(o.n_classes)[o.predicted] if o.scores is None else o.scores
        means = pd.DataFrame(votes).groupby(patients).mean().to_numpy()
        return metric_table(replace(o[first], predicted=means.argmax(1), scores=means), self._seed)

    @cached_property
    def audit(self) -> Audit | None:
        """The audit of the images, or None if ``X`` has none."""
        s = self._study
        return None if s.images is None else Audit(s.images, s.y, s.groups, None, s.copies)

    @property
    def summary(self) -> str:
        """What was scored, in a sentence."""
        scored = self.predictions[self._clean]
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
        unit = "patients" if self.patient_wise else "images, with their copies"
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
            with_intervals({title: table for title, table in columns.items() if table is not None})
        ]

    @property
    def versions(self) -> dict[str, str]:
        """The versions of Python and of the libraries that bear on the result."""
        return library_versions()

    def to_dict(self) -> dict[str, Any]:
        tables = ("metrics", "as_given", "per_patient", "per_class", "per_fold", "confusion")
        facts = ("pos_label", "patient_wise", "n_leaked", "notes", "settings", "versions")
        return {name: _plain(getattr(self, name)) for name in tables} | {
            name: getattr(self, name) for name in facts
        }


class Comparison(_Result):
    """The result of ``compare``. ``comparison[name]`` is one estimator's ``Evaluation``."""

    def __init__(self, evaluations: dict[str, Evaluation]) -> None:
        self.evaluations = evaluations

    def __getitem__(self, name: str) -> Evaluation:
        return self.evaluations[name]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Value, low and high, indexed by model and metric."""
        return pd.concat(
            {name: e.metrics for name, e in self.evaluations.items()}, names=["model", "metric"]
        )

    @cached_property
    def _differences(self) -> dict[tuple[str, str], pd.DataFrame]:
        return {
            (later, earlier): difference_table(
                self[later]._outcomes, self[earlier]._outcomes, self._first._seed
            )
            for earlier, later in itertools.combinations(self.evaluations, 2)
        }

    @property
    def differences(self) -> pd.DataFrame:
        """Paired differences, model minus baseline, indexed by model, baseline and metric."""
        if not self._differences:
            return pd.DataFrame(columns=["value", "low", "high"])
        return pd.concat(self._differences, names=["model", "baseline", "metric"])

    def tables(self) -> list[pd.DataFrame]:
        tables = [with_intervals({name: e.metrics for name, e in self.evaluations.items()})]
        if self._first.n_leaked:
            tables.append(
                with_intervals(
                    {f"{name}, as given": e.as_given for name, e in self.evaluations.items()}
                )
            )
        if self._differences:
            tables.append(
                with_intervals(
                    {f"{a} minus {b}": table for (a, b), table in self._differences.items()}, "+"
                )
            )
        return tables

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": {name: e.to_dict() for name, e in self.evaluations.items()},
            "differences": [
                {"model": a, "baseline": b, "metrics": _plain(t)}
                for (a, b), t in self._differences.items()
            ],
        }


def _plain(table: pd.DataFrame | None) -> Any:
    """Give a table as JSON's types, in which NaN is null."""
    return None if table is None else json.loads(table.to_json(orient="index"))
