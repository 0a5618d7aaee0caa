"""``LogisticClassifier``: a ridge-penalised logistic regression for small cohorts."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data

from ..folds import check_labels, stratified_folds
from ._svm import POSITIVE

# For features with a total variance of 1, C is the variance that the logits are expected to have.
_CANDIDATES = np.logspace(0, 3, 7)


class LogisticClassifier(ClassifierMixin, BaseEstimator):
    """Logistic regression whose penalty is set so that held-out probabilities are right.

    Inner folds score each of seven penalties by its log loss. In a small cohort the winner is
    largely chance, so the penalties are averaged, each weighted by its held-out likelihood.

    Parameters
    ----------
    C : float, optional
        The inverse of the penalty, as in ``LogisticRegression``. By default it is chosen.
    cv : int
        The number of inner folds. There are fewer where a class has too few groups.

    Attributes
    ----------
    C_ : float
    coef_, intercept_ : arrays
        As in ``LogisticRegression``.

    Examples
    --------
    >>> X, y = np.arange(12.0)[:, None], np.repeat(["low", "high"], 6)
    >>> LogisticClassifier().fit(X, y).predict([[1], [10]]).tolist()
    ['low', 'high']
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [POSITIVE, None],
        "cv": [Interval(Integral, 2, None, closed="left")],
    }
    predicts_likeliest_class = True

    def __init__(self, C: float | None = None, *, cv: int = 5) -> None:
        self.C = C
        self.cv = cv

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit. ``groups`` keeps a patient within one inner fold."""
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float64)
        classes, labels = np.unique(check_labels(y, len(X)), return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has 1 class; a classifier needs at least two.")
        # The solution lies in the span of the rows, which is far narrower than the columns.
        mean, scale = X.mean(0), np.sqrt(X.var(0).sum()) or 1.0
        axes = np.linalg.svd(X - mean, full_matrices=False)[2].T / scale
        rotated = (X - mean) @ axes
        C = self.C * scale**2 if self.C else self._likely_C(rotated, labels, groups)
        model = LogisticRegression(alpha=1 / C, tol=1e-6, max_iter=2000).fit(rotated, labels)
        self.classes_, self.C_ = classes, float(C / scale**2)
        self.coef_ = model.coef_ @ axes.T
        self.intercept_ = model.intercept_ - self.coef_ @ mean
        return self

    def _likely_C(self, X: np.ndarray, labels: np.ndarray, groups: Any) -> float:
        likelihoods = np.zeros(len(_CANDIDATES))
        for fit, held in stratified_folds(labels, groups, self.cv, 0):
            if len(set(labels[fit])) <= labels.max():
                continue
            model = LogisticRegression(warm_start=True, max_iter=2000)
            for i, C in enumerate(_CANDIDATES):
                model.set_params(alpha=1 / C).fit(X[fit], labels[fit])
                chances = model.predict_proba(X[held])
                likelihoods[i] += np.log(chances[range(len(held)), labels[held]] + 1e-12).sum()
        return float(np.exp(softmax(likelihoods) @ np.log(_CANDIDATES)))

    def decision_function(self, X: Any) -> np.ndarray:
        """Give the log odds of the second of two classes, or a logit for each of more."""
        check_is_fitted(self)
        logits = validate_data(self, X, reset=False) @ self.coef_.T + self.intercept_
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the class probabilities."""
        logits = self.decision_function(X)
        return expit(np.column_stack([-logits, logits])) if logits.ndim == 1 else softmax(logits, 1)

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]
