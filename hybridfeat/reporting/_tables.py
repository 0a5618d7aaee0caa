"""The tables of a result as text, each with its name and a title that says what it counts."""

from typing import Any, NamedTuple

import pandas as pd

from ..evaluation import PairedScores, Scores
from ._text import LABELS, amount, interval, number, plain, with_intervals

_BY_SUBGROUP = ("auc", "accuracy", "sensitivity", "specificity")


class Table(NamedTuple):
    name: str  # This names its files.
    title: str
    frame: pd.DataFrame


def models_of(result: Scores | PairedScores) -> dict[str, Any]:
    """Give each evaluation by its name. One that stands alone has none."""
    return {"": result} if isinstance(result, Scores) else result.evaluations


def leading_models(result: Scores | PairedScores) -> dict[str, Any]:
    """Give the evaluations that are more than baselines."""
    main = getattr(result, "main", None)
    return {name: e for name, e in models_of(result).items() if main in (None, name)}


def at_each_unit(result: Any) -> list[Any]:
    """Give a result, and then the same per patient if that is another."""
    patients = result.by_patient
    return [result] if patients is None or patients is result else [result, patients]


def main_tables(result: Scores | PairedScores) -> list[Table]:
    """Give the tables that are printed."""
    if isinstance(result, Scores):
        tables = [_metrics_of_one(result)]
    else:
        tables = [table for level in at_each_unit(result) for table in _metrics_of_several(level)]
    for level in at_each_unit(result):
        tables += _aucs(models_of(level))
    tables += _subgroups(leading_models(result))
    return tables + _dice(models_of(result))


def _first(models: dict[str, Any]) -> Any:
    return next(iter(models.values()))


def _metrics_of_one(e: Scores) -> Table:
    columns = {f"per {level.unit}": level.metrics for level in at_each_unit(e)}
    if e.n_leaked:
        columns = {f"{title}, without leaks": table for title, table in columns.items()}
        columns[f"per {e.unit}, as given"] = e.as_given
    return Table("metrics", "Held-out performance", with_intervals(columns))


def _metrics_of_several(result: PairedScores) -> list[Table]:
    models, unit = result.evaluations, _first(result.evaluations).unit
    metrics = with_intervals({name: e.metrics for name, e in models.items()})
    tables = [Table(f"metrics_per_{unit}", f"Held-out performance, per {unit}", metrics)]
    if _first(models).n_leaked:
        given = with_intervals({f"{name}, as given": e.as_given for name, e in models.items()})
        tables.append(Table("metrics_as_given", f"Performance with the leaks, per {unit}", given))
    if result.pairs:
        pairs = with_intervals({f"{a} minus {b}": t for (a, b), t in result.pairs.items()}, "+")
        tables.append(Table(f"differences_per_{unit}", f"Paired differences, per {unit}", pairs))
    return tables


def _aucs(models: dict[str, Any]) -> list[Table]:
    columns = {
        name or "AUC": [interval("auc", row) for _, row in e.auc_per_class.iterrows()]
        for name, e in models.items()
        if len(e.classes) > 2 and e.auc_per_class is not None
    }
    e = _first(models)
    frame = pd.DataFrame(columns, pd.Index(e.classes, name="class"))
    title = f"AUC of each class against the rest, per {e.unit}"
    return [Table(f"auc_per_{e.unit}", title, frame)] if columns else []


def _subgroups(models: dict[str, Any]) -> list[Table]:
    rows, unit = {}, _first(models).unit
    for name, e in models.items():
        parts = [] if e.subgroups is None else e.subgroups.groupby(level=[0, 1], sort=False)
        for (column, value), part in parts:
            table = part.droplevel([0, 1])
            cells = {
                LABELS[metric].split(" (")[0]: interval(metric, table.loc[metric])
                for metric in _BY_SUBGROUP
                if metric in table.index
            }
            title = f"{name}, " * (len(models) > 1) + f"{column}: {value}"
            rows[title] = {f"{unit}s": f"{table['n'].iloc[0]:,}"} | cells
    frame = pd.DataFrame.from_dict(rows, "index").fillna("n/a")
    return [Table("subgroups", f"Performance in subgroups, per {unit}", frame)] if rows else []


def _dice(models: dict[str, Any]) -> list[Table]:
    rows = {
        name or "Dice": [len(dice), *(f"{v:.2f}" for v in dice.agg(["mean", "median", "min"]))]
        for name, e in models.items()
        if (dice := e.dice) is not None
    }
    frame = pd.DataFrame.from_dict(
        rows, "index", columns=["patients", "mean Dice", "median", "lowest"]
    )
    return (
        [Table("dice", "Overlap of the found and the drawn lesion, per patient", frame)]
        if rows
        else []
    )


def cohort(result: Scores | PairedScores) -> Table:
    e = _first(leading_models(result))
    return Table("cohort", "The outside test set" if e.is_outside else "The cohort", e.cohort)


def repeats(result: Scores | PairedScores) -> list[Table]:
    """Give each repeat's main metric, and their spread."""
    rows = {}
    for name, e in models_of(result).items():
        if e.per_repeat is not None:
            values = e.per_repeat[metric := e.chance[0]]
            cells = {f"repeat {i + 1}": value for i, value in enumerate(values)}
            cells |= {"mean": values.mean(), "standard deviation": values.std()}
            title = f"{name}: " * bool(name) + LABELS[metric]
            rows[title] = {key: number(metric, value) for key, value in cells.items()}
    title = f"Spread between repeats of the folds, per {_first(models_of(result)).unit}"
    return [Table("repeats", title, pd.DataFrame.from_dict(rows, "index"))] if rows else []


def importance(e: Scores) -> list[Table]:
    if e.importance is None:
        return []
    names = pd.Index(e.importance.index.get_level_values("name"), name="features")
    cells = {
        "grouped by": list(e.importance.index.get_level_values("kind")),
        "fall in AUC": [interval("auc", row, "+") for _, row in e.importance.iterrows()],
    }
    title = f"Fall in held-out AUC when features are shuffled, per {e.unit}"
    return [Table("importance", title, pd.DataFrame(cells, names))]


def details(e: Scores) -> list[Table]:
    """Give one model's counts and rates by class, at each unit."""
    tables = []
    for level in at_each_unit(e):
        unit = level.unit + " (mean of the repeats)" * (e.n_repeats > 1)
        counts = level.confusion.map(amount).add_prefix("predicted ")
        tables += [
            Table(
                f"confusion_per_{level.unit}", f"True against predicted class, per {unit}", counts
            ),
            Table(
                f"classes_per_{level.unit}",
                f"Each class against the rest, per {unit}",
                plain(level.per_class),
            ),
        ]
    return tables


def folds(e: Scores) -> list[Table]:
    return (
        [Table("folds", f"Each fold, per {e.unit}", plain(e.per_fold))]
        if len(e.per_fold) > 1
        else []
    )
