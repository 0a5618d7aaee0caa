"""Bring the estimators that an earlier scikit-learn fitted up to the present one.

scikit-learn has no migrations of its own. Its estimators gain parameters, and in version 1.10 its
decision trees gained splits on categories, which changed how every tree is stored.
"""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, Tree
from sklearn.tree._utils import SPLIT_LEAF, SPLIT_NUMERIC


class OldTree:
    """Stands in for a tree from before version 1.10, and only holds what was saved of it."""

    nodes: np.ndarray


def redirect(node: dict[str, Any]) -> dict[str, Any]:
    """Mend one node of a skops schema, if it names something that can no longer be built."""
    if node.get("__loader__") == "TreeNode" and len(node["__reduce__"]["args"]["content"]) == 3:
        return node | {"__loader__": "ObjectNode", "__module__": __name__, "__class__": "OldTree"}
    if node.get("__module__") == "_loss":  # Version 1.8 gave boosting's losses this short name.
        return node | {"__module__": "sklearn._loss._loss"}
    return node


def update(thing: Any) -> Any:
    """Give an estimator of scikit-learn's its newer parameters, and a tree in today's layout."""
    if not (isinstance(thing, BaseEstimator) and type(thing).__module__.startswith("sklearn.")):
        return thing
    state = vars(thing)
    for name, parameter in inspect.signature(type(thing)).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
    if isinstance(old := state.get("tree_"), OldTree):
        state.update(tree_=_rebuilt(old, thing), is_categorical_=None)
    return thing


def _rebuilt(old: OldTree, owner: Any) -> Tree:
    """Build the same tree, with every split marked as numeric."""
    nodes = np.zeros(len(old.nodes), NODE_DTYPE)
    for field in old.nodes.dtype.names or ():
        nodes[field] = old.nodes[field]
    nodes["split_kind"] = np.where(nodes["left_child"] == TREE_LEAF, SPLIT_LEAF, SPLIT_NUMERIC)
    n_classes = np.full(owner.n_outputs_, getattr(owner, "n_classes_", 1), np.intp)
    no_categories = np.full(owner.n_features_in_, -1)
    tree = Tree(owner.n_features_in_, n_classes, owner.n_outputs_, no_categories)
    tree.__setstate__(vars(old) | {"nodes": nodes})
    return tree
