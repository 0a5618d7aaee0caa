"""Classifiers by name: those that the hybrid paper compares, and one for small cohorts."""

from collections.abc import Callable
from typing import Any

from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from ._logistic import LogisticClassifier
from ._svm import SVMClassifier
from ._svm_search import SVMClassifierCV

_CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "svm-rbf": SVMClassifierCV,
    "svm-linear": lambda: SVMClassifier("linear"),
    "knn": KNeighborsClassifier,
    "dt": lambda: DecisionTreeClassifier(random_state=0),
    "rf": lambda: RandomForestClassifier(300, random_state=0, n_jobs=-1),
    "softmax": lambda: LogisticRegression(alpha=0.01, max_iter=2000),
    "logistic": LogisticClassifier,
}


def make_classifier(name: str) -> Any:
    """Make "svm-rbf" (sigma searched), "svm-linear", "knn", "dt", "rf", "softmax" or "logistic".

    The penalties suit features with a total variance of 1, as fusion gives them.
    """
    if name not in _CLASSIFIERS:
        raise ValueError(f"classifier={name!r} is not known. Choose {', '.join(_CLASSIFIERS)}.")
    return _CLASSIFIERS[name]()
