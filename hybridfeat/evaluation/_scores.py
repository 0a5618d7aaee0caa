"""The figures of an evaluation, and the paired differences between several."""

import itertools
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..datasets import describe_rows
from ._folds import dice_by_patient
from ._intervals import difference_table, metric_table
from ._metrics import Outcomes, class_table, headline
from ._study import Study


class Scores:
    """One model's held-out predictions and their metrics. ``Evaluation`` shows them."""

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
            files = describe_rows([study.images[row] for row in rows])
            for column in ("path", "slice"):
                self.predictions[column] = files[column].array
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
        self.is_scored = ~table["leaked"].to_numpy()
        self._given, self.outcomes = everything[np.arange(len(rows))], everything[self.is_scored]
        self.study, self.estimator, self.seed = study, estimator, settings["random_state"]
        self.classes, self.models, self.settings = classes, models, dict(settings)
        self.pos_label = None if positive is None else classes.tolist()[positive]
        self.patient_wise = study.patient_wise
        self.n_leaked = int(table["leaked"].sum())
        self.notes = list(study.notes)
        if self.n_leaked:
            self.notes.insert(
                0,
                f"{self.n_leaked} of {len(rows)} test images have their patient or a copy in "
                'training. The headline figures leave them out; "as given" counts them.'
                + ("" if self.is_scored.any() else " That leaves none: use folds by patient."),
            )
        if (
            self.is_scored.any()
            and (absent := np.setdiff1d(np.arange(len(classes)), self.outcomes.true)).size
        ):
            self.notes.append(f"No scored image is of the classes {classes[absent].tolist()}.")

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
        """Counts, with a row per true class and a column per predicted class."""
        counts = self.outcomes.confusion(self.outcomes.once())[0].astype(int)
        return pd.DataFrame(
            counts, pd.Index(self.classes, name="true"), pd.Index(self.classes, name="predicted")
        )

    @cached_property
    def per_class(self) -> pd.DataFrame:
        """TP, FN, TN, FP and rates of each class against the rest, and their three means."""
        return class_table(self.outcomes, self.classes)

    @cached_property
    def per_fold(self) -> pd.DataFrame:
        """The headline metrics of each fold. One that a fold's classes leave undefined is NaN."""
        folds = self.predictions["fold"].to_numpy()[self.is_scored]
        parts = {fold: self.outcomes[folds == fold] for fold in np.unique(folds)}
        rows = [
            {"images": len(o.true)} | {k: v[0] for k, v in headline(o, o.once()).items()}
            for o in parts.values()
        ]
        return pd.DataFrame(rows, pd.Index(list(parts), name="fold"))

    @cached_property
    def dice(self) -> pd.Series | None:
        """Each patient's Dice, where there are masks and the model outlines lesions."""
        return dice_by_patient(self.models, self.study, self.predictions[self.is_scored])

    @cached_property
    def per_patient(self) -> pd.DataFrame | None:
        """``metrics`` of each patient's mean probabilities. None unless each has one label."""
        if not (self.patient_wise and self.is_scored.any()):
            return None
        if pd.Series(self.study.y).groupby(self.study.groups).nunique().max() > 1:
            return None
        o = self.outcomes
        _, first, patients = np.unique(
            self.predictions["group"][self.is_scored], return_index=True, return_inverse=True
        )
        votes = np.eye(o.n_classes)[o.predicted] if o.scores is None else o.scores
        means = pd.DataFrame(votes).groupby(patients).mean().to_numpy()
        return metric_table(replace(o[first], predicted=means.argmax(1), scores=means), self.seed)


class PairedScores:
    """Several models' scores on the same folds. ``Comparison`` shows them."""

    def __init__(self, evaluations: dict[str, Any]) -> None:
        self.evaluations: dict[str, Any] = evaluations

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
