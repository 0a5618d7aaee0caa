"""Which features mattered: the fall in held-out AUC when a group of them is shuffled.

The features are shuffled under their own names, before any scaling or PCA, and they come from the
cache that the folds filled.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..prediction import has_named_features, named_features
from ._folds import held_out_input
from ._intervals import bootstrap
from ._metrics import Outcomes, pooled_auc
from ._study import Study

_SHUFFLED_ROWS, _MOST_SHUFFLES = 3000, 20  # Few rows are shuffled more often.
_FEWEST_DONORS, _BORROWED_ROWS = 4, 64

Group = tuple[str, str]  # This is the kind, such as "sequence", and the name, such as "flair".


def importance_table(
    models: list[Any], study: Study, scored: pd.DataFrame, o: Outcomes, seed: int
) -> pd.DataFrame | None:
    """Give value, low and high, indexed by kind and name; None if features have no names.

    ``scored`` has a row for each of the outcomes, with the place in ``models`` of its model.
    """
    if o.scores is None or len(set(o.true)) < 2 or not all(map(has_named_features, models)):
        return None
    rng = np.random.default_rng(seed)
    count = int(np.clip(_SHUFFLED_ROWS // len(scored), 1, _MOST_SHUFFLES))
    names = list(scored.filter(regex="^(proba|score)_"))
    unshuffled = o[np.tile(np.arange(len(scored)), count)]
    # A group that one fold's model lacks leaves that fold's scores as they are.
    scores: dict[Group, np.ndarray] = {}
    for model, places in scored.reset_index().groupby("model").indices.items():
        rows = scored.index.to_numpy()[places]
        values, columns, predict = named_features(models[model], held_out_input(study, rows))
        if not (groups := _groups(columns)):
            return None
        donors = _donors(models[model], study, rows, values, rng)
        draws = np.concatenate([rng.permutation(len(donors))[: len(rows)] for _ in range(count)])
        for group, chosen in groups.items():
            shuffled = np.tile(values, (count, 1))
            shuffled[:, chosen] = donors[:, chosen][draws]
            own = scores.setdefault(group, np.tile(o.scores, (count, 1, 1)))
            table = predict(shuffled).reindex(columns=names)
            lowest = 0.0 if o.are_probabilities else -np.inf
            own[:, places] = table.fillna(lowest).to_numpy().reshape(count, len(rows), -1)

    def falls(weights: np.ndarray) -> dict[Any, np.ndarray]:
        before = pooled_auc(o, weights)
        after = (replace(unshuffled, scores=s.reshape(-1, o.n_classes)) for s in scores.values())
        return {i: before - pooled_auc(one, weights) for i, one in enumerate(after)}

    index = pd.MultiIndex.from_tuples(scores, names=["kind", "name"])
    table = bootstrap(falls, unshuffled, seed).set_axis(index).round(12)
    parts = table.sort_values("value", ascending=False, kind="stable").groupby(level="kind")
    return pd.concat(parts.get_group(kind) for kind in index.unique("kind"))


def _donors(
    model: Any, study: Study, rows: np.ndarray, values: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Give the rows to shuffle among. A fold of few patients or one class borrows some others."""
    if len(set(study.units[rows])) >= _FEWEST_DONORS and len(set(study.y[rows])) > 1:
        return values
    others = rng.permutation(np.setdiff1d(np.arange(len(study.y)), rows))[:_BORROWED_ROWS]
    if not len(others):
        return values
    return np.vstack([values, named_features(model, held_out_input(study, np.sort(others)))[0]])


def _groups(columns: pd.DataFrame) -> dict[Group, np.ndarray]:
    """Mark the columns of each block, sequence and family. A group of them all tells nothing."""
    is_own_family = columns["family"] == columns["block"]
    families = columns["block"].where(is_own_family, columns["block"] + ": " + columns["family"])
    kinds = {"block": columns["block"], "sequence": columns["sequence"], "family": families}
    marks = {
        (kind, name): (names == name).to_numpy()
        for kind, names in kinds.items()
        for name in names.dropna().unique()
    }
    return {group: chosen for group, chosen in marks.items() if not chosen.all()}
