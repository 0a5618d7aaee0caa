"""What a model file may hold beside records: data, and a part of scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import feature_selection, metrics, model_selection
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import BaseDecisionTree

from ._objects import everything

# Beyond what skops trusts. None of them does anything when it is built.
_HELPERS = (
    "numpy.dtype",
    "numpy.number",
    "builtins.object",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.metrics._scorer._MultimetricScorer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split._CVIterableWrapper",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
)


def trusted_names(extra: Sequence[Any]) -> list[str]:
    """List the full names that skops may load: ours, and the user's ``extra`` ones."""
    things = [
        *(kind for kind in vars(model_selection).values() if hasattr(kind, "get_n_splits")),
        *(getattr(metrics, name) for name in metrics.__all__ if name.endswith(("_score", "_loss"))),
        *(
            feature_selection.chi2,
            feature_selection.f_classif,
            feature_selection.mutual_info_classif,
        ),
        *extra,
    ]
    names = [t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in things]
    return [*names, *_HELPERS]


def drop_search_trees(model: Any) -> None:
    """Make KNN search by brute force. The result is the same, with no raw indices to trust."""
    for part in everything(model):
        if isinstance(part, KNeighborsClassifier) and getattr(part, "_tree", None) is not None:
            part._tree, part._fit_method = None, "brute"


def check_trees(model: Any) -> None:
    """Refuse decision trees that point outside themselves: scikit-learn follows them unchecked."""
    for part in everything(model):
        if isinstance(part, BaseDecisionTree) and hasattr(part, "tree_"):
            tree = part.tree_
            if not 0 < tree.node_count <= tree.capacity:
                raise ValueError("a decision tree has no nodes")
            forks = np.flatnonzero(tree.children_left != -1)
            children = np.stack([tree.children_left[forks], tree.children_right[forks]])
            columns = tree.feature[forks]
            within = (forks < children) & (children < tree.node_count)
            if not (within & (columns >= 0) & (columns < part.n_features_in_)).all():
                raise ValueError("a decision tree points outside itself")
