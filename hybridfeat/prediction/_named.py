"""A model's features by name, before any PCA, and the way from them to its scores."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from ..fusion import HybridFeatures
from ..lesion import LesionFeatures
from ..recipes import through
from ..scans import ScanFeatures
from ._scores import predict_scores, unwrapped

_TRANSFORMS = ("dwt", "curvelet", "contourlet")


class NamedFeatures(NamedTuple):
    """Features (n, d), a row about each column, and the function from such features to scores."""

    values: np.ndarray
    columns: pd.DataFrame
    predict: Callable[[np.ndarray], pd.DataFrame]


def has_named_features(model: Any) -> bool:
    """Tell whether ``named_features`` takes a fitted model."""
    return _features_step(unwrapped(model)) is not None


def named_features(model: Any, X: Any) -> NamedFeatures:
    """Give the features that a fitted model takes from ``X``.

    ``columns`` has each one's name, block, sequence and family. ``predict`` reads no image, and
    gives the table of ``predict_scores``.
    """
    model = unwrapped(model)
    if (step := _features_step(model)) is None:
        raise ValueError("This model has no named features. All recipes but the networks do.")
    features, rest = model[step], Pipeline(model.steps[step + 1 :])
    X = through(model.steps[:step], X)
    if isinstance(features, HybridFeatures):
        parts = features.transformers_.items()
        columns = pd.concat([_describe(part, block) for block, part in parts], ignore_index=True)
        values, rest = features.describe(X), Pipeline([("fusion", features.fusion_), *rest.steps])
    elif isinstance(features, ScanFeatures):
        values, columns = features.transform(X), features.describe_columns()
    else:
        values, columns = features.transform(X), _describe(features, "deep")
    return NamedFeatures(np.asarray(values), columns, lambda table: predict_scores(rest, table))


def _features_step(model: Any) -> int | None:
    kinds = HybridFeatures | LesionFeatures | ScanFeatures
    steps = enumerate(getattr(model, "steps", [])[:-1])
    return next((number for number, (_, step) in steps if isinstance(step, kinds)), None)


def _describe(features: Any, block: str) -> pd.DataFrame:
    """Read names of the form ``[lesion_][<sequence>_]<family>_...``."""
    sequences: Any = getattr(features, "sequences_", (None,))
    rows = []
    for name in features.get_feature_names_out():
        place, _, rest = (
            name.partition("_") if isinstance(features, LesionFeatures) else ("", "", name)
        )
        named = [own for own in sequences if len(sequences) > 1 and rest.startswith(f"{own}_")]
        sequence = max(named, key=len, default=sequences[0] if len(sequences) == 1 else None)
        family = rest.removeprefix(f"{sequence}_" if named else "").partition("_")[0]
        if family in _TRANSFORMS:
            rows.append((name, "texture", sequence, family))
        else:
            rows.append((name, block, sequence, place or family))
    return pd.DataFrame(rows, columns=["name", "block", "sequence", "family"], dtype=object)
