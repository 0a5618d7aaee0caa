"""The figures of an evaluation, and the paired differences between several."""

import itertools
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ..datasets import describe_rows
from ..recipes import clinical_columns
from ._folds import dice_by_patient
from ._importance import importance_table
from ._intervals import class_auc_table, difference_table, metric_table
from ._metrics import Outcomes, class_table, headline
from ._study import Study
from ._subgroups import cohort_table, subgroup_table

_OPTIONAL = ("repeat", "threshold", "unfamiliar")


class Scores:
    """One model's held-out predictions and their metrics. ``Evaluation`` shows them.

    ``table`` has the predictions, indexed by their places in the study. Its column ``model`` says
    which of ``models`` made each.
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
        self._table = table = table.sort_index(kind="stable")
        self.study, self.estimator, self.seed = study, estimator, settings["random_state"]
        self.classes, self.models, self.settings = classes, models, dict(settings)
        self.pos_label = None if positive is None else classes.tolist()[positive]
        self.patient_wise, self.unit, self.notes = study.patient_wise, study.unit, list(study.notes)
        self.is_outside = False  # Whether a trained model was tested, and not cross-validated.
        self.n_repeats = table["repeat"].nunique() if "repeat" in table else 1
        self.n_leaked, self.is_scored = int(table["leaked"].sum()), ~table["leaked"].to_numpy()
        self._scores = list(table.filter(regex="^(proba|score)_"))
        self.predictions = self._described(table)
        everything = self._outcomes(positive)
        self._given, self.outcomes = everything[np.arange(len(table))], everything[self.is_scored]
        self._note_what_is_not_scored()

    def _described(self, table: pd.DataFrame) -> pd.DataFrame:
        study, rows = self.study, table.index.to_numpy()
        groups = study.units if study.groups is None else study.groups
        columns = ["true", "predicted", "fold", "group", "leaked", *self._scores]
        columns += [name for name in _OPTIONAL if name in table]
        predictions = table.assign(true=study.y[rows], group=groups[rows])[columns]
        if study.images and study.images[0].path:
            files = describe_rows([study.images[row] for row in rows])
            for column in ("path",) if study.has_scans else ("path", "slice"):
                predictions[column] = files[column].array
        return predictions

    def _outcomes(self, positive: int | None) -> Outcomes:
        table = self.predictions
        true, predicted = (
            pd.Index(self.classes).get_indexer(table[c]) for c in ("true", "predicted")
        )
        if (predicted < 0).any():
            raise ValueError("The estimator predicts values that are not labels. Use a classifier.")
        return Outcomes(
            true,
            predicted,
            table[self._scores].to_numpy() if self._scores else None,
            any(name.startswith("proba_") for name in self._scores),
            self.study.units[table.index],
            len(self.classes),
            positive,
            table["repeat"].to_numpy() if "repeat" in table else None,
        )

    def _note_what_is_not_scored(self) -> None:
        if self.n_leaked:
            self.notes.insert(
                0,
                f"{self.n_leaked} of {len(self._table)} test images have their patient or a copy "
                'in training. The headline figures leave them out; "as given" counts them.'
                + ("" if self.is_scored.any() else " That leaves none: use folds by patient."),
            )
        absent = np.setdiff1d(np.arange(len(self.classes)), self.outcomes.true)
        if self.is_scored.any() and absent.size:
            self.notes.append(f"No scored image is of the classes {self.classes[absent].tolist()}.")

    @property
    def scored(self) -> pd.DataFrame:
        """The rows of ``predictions`` that count, with each one's place in ``models``."""
        return self.predictions.assign(model=self._table["model"].to_numpy())[self.is_scored]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """The headline metrics as fractions, with the columns value, low and high (95%)."""
        return (
            metric_table(self.outcomes, self.seed)
            if self.is_scored.any()
            else self.as_given * np.nan
        )

    @cached_property
    def as_given(self) -> pd.DataFrame:
        """``metrics`` over all test images, leaked ones included."""
        return metric_table(self._given, self.seed) if self.n_leaked else self.metrics

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row per true class and a column per predicted class; a mean of repeats."""
        counts = self.outcomes.confusion(self.outcomes.once())[0].astype(int)
        return pd.DataFrame(
            counts / self.n_repeats if self.n_repeats > 1 else counts,
            pd.Index(self.classes, name="true"),
            pd.Index(self.classes, name="predicted"),
        )

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """TP, FN, TN, FP and rates of each class against the rest, and their three means."""
        return class_table(self.outcomes, self.classes)

    @cached_property
    def auc_per_class(self) -> pd.DataFrame | None:
        """Each class's AUC against the rest: value, low and high. None without scores."""
        if self.outcomes.scores is None or not self.is_scored.any():
            return None
        return class_auc_table(self.outcomes, self.seed).set_axis(self.classes)

    @cached_property
    def per_fold(self) -> pd.DataFrame:
        """The headline metrics of each fold. One that a fold's classes leave undefined is NaN."""
        return self._per("fold")

    @cached_property
    def per_repeat(self) -> pd.DataFrame | None:
        """The headline metrics of each repeat of the folds, whose mean ``metrics`` is; or None."""
        return self._per("repeat") if self.n_repeats > 1 else None

    def _per(self, column: str) -> pd.DataFrame:
        values = self.scored[column].to_numpy()
        parts = {value: self.outcomes[values == value] for value in np.unique(values).tolist()}
        count = "images" if self.unit in ("slice", "row") else f"{self.unit}s"
        rows = [
            {count: len(o.true)} | {k: v[0] for k, v in headline(o, o.once()).items()}
            for o in parts.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(parts), name=column))

    @cached_property
    def subgroups(self) -> pd.DataFrame | None:
        """``metrics`` and the count n, by column, subgroup and metric. None without ``by``."""
        if not (self.study.by and self.is_scored.any()):
            return None
        return subgroup_table(self.study, self.scored.index.to_numpy(), self.outcomes, self.seed)

    @cached_property
    def importance(self) -> pd.DataFrame | None:
        """How far the held-out AUC falls when each block, sequence or family is shuffled.

        It has value, low and high, indexed by kind and name, with the greatest fall first in each
        kind. It is None for a model whose features have no names.
        """
        if self.study.X is None:
            return None
        return importance_table(self.models, self.study, self.scored, self.outcomes, self.seed)

    @cached_property
    def cohort(self) -> pd.DataFrame:
        """Counts, age, sex and the clinical and ``by`` columns, in all and in each class."""
        return cohort_table(self.study, clinical_columns(self.estimator))

    @property
    def unfamiliar(self) -> float | None:
        """The share of an outside set that is unlike the training data. None if not checked."""
        marks = self.predictions.get("unfamiliar", pd.Series()).dropna()
        return float(marks.mean()) if len(marks) else None

    @property
    def chance(self) -> tuple[str, float]:
        """The metric by which the model is judged, and what guessing would score in it."""
        if pd.notna(self.metrics["value"].get("auc")):
            return "auc", 0.5
        return "balanced_accuracy", 1 / max(2, len(set(self.outcomes.true)))

    @property
    def beats_chance(self) -> bool:
        """Whether the whole interval of the AUC, or else of balanced accuracy, is above chance."""
        metric, level = self.chance
        return bool(len(set(self.outcomes.true)) > 1 and self.metrics.loc[metric, "low"] > level)

    @cached_property
    def dice(self) -> pd.Series | None:
        """Each patient's Dice, where there are masks and the model outlines lesions."""
        return dice_by_patient(self.models, self.study, self.scored)

    @cached_property
    def by_patient(self) -> Self | None:
        """The same evaluation with a row for each patient. None unless each has one label.

        A patient's probabilities are the means of those of their slices or scans.
        """
        if self.unit == "patient":
            return self
        if not (self.patient_wise and self.is_scored.any()):
            return None
        s = self.study
        if pd.Series(s.y).groupby(s.groups).nunique().max() > 1:
            return None
        _, first, places = np.unique(np.asarray(s.groups), return_index=True, return_inverse=True)
        columns = {name: getattr(s, name)[first] for name in ("y", "groups", "copies", "units")}
        frame = s.frame.reindex(first).reset_index(drop=True)
        study = replace(s, X=None, images=None, frame=frame, **columns)
        table = self._patient_means(places[self.scored.index])
        arguments = self.classes, self.outcomes.positive, self.estimator, self.models, self.settings
        patients = type(self)(study, table, *arguments)
        patients.notes, patients.is_outside = self.notes, self.is_outside
        return patients

    def _patient_means(self, patients: np.ndarray) -> pd.DataFrame:
        o, table = self.outcomes, self._table[self.is_scored].reset_index(drop=True)
        scores = self._scores or [f"score_{label}" for label in self.classes]
        table[scores] = np.eye(o.n_classes)[o.predicted] if o.scores is None else o.scores
        parts = table.groupby([patients, table.get("repeat", 0 * patients)])
        means = parts.first().assign(**parts[scores].mean()).droplevel(1)
        values = means[scores].to_numpy()
        chosen = values.argmax(1)
        if "threshold" in means and o.positive is not None:
            reaches = values[:, o.positive] >= means["threshold"]
            chosen = np.where(reaches, o.positive, 1 - o.positive)
        is_alone = parts.size().to_numpy() == 1  # Then the model's own decision stands.
        predicted = np.where(is_alone, means["predicted"], self.classes[chosen])
        return means.drop(columns="unfamiliar", errors="ignore").assign(predicted=predicted)

    @property
    def per_patient(self) -> pd.DataFrame | None:
        """``by_patient.metrics``, or None."""
        return self.by_patient and self.by_patient.metrics


class PairedScores:
    """Several models' scores on the same folds. ``Comparison`` shows them."""

    def __init__(self, evaluations: dict[str, Any], main: str | None = None) -> None:
        self.evaluations: dict[str, Any] = evaluations
        self.main = main  # If this names a model, the others are only its baselines.

    def __getitem__(self, name: str) -> Any:
        return self.evaluations[name]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Value, low and high, indexed by model and metric."""
        return pd.concat(
            {name: e.metrics for name, e in self.evaluations.items()}, names=["model", "metric"]
        )

    @cached_property
    def pairs(self) -> dict[tuple[str, str], pd.DataFrame]:
        return {
            (later, earlier): difference_table(
                self[later].outcomes, self[earlier].outcomes, self[later].seed
            )
            for earlier, later in itertools.combinations(self.evaluations, 2)
        }

    @property
    def differences(self) -> pd.DataFrame:
        """Paired differences, model minus baseline, indexed by model, baseline and metric."""
        if not self.pairs:
            return pd.DataFrame(columns=["value", "low", "high"])
        return pd.concat(self.pairs, names=["model", "baseline", "metric"])

    @cached_property
    def by_patient(self) -> Self | None:
        """The same comparison with a row for each patient. None unless each has one label."""
        patients = {name: e.by_patient for name, e in self.evaluations.items()}
        if patients == self.evaluations:
            return self
        return None if None in patients.values() else type(self)(patients, self.main)
