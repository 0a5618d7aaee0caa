"""``SVMClassifier``, and the base that it shares with its search."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.svm import SVC
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from ..folds import check_class_count, encode
from ._machine import Machine, Problem, gram, solve, train
from ._probability import fit_slope, probabilities, vote

POSITIVE = Interval(Real, 0, None, closed="neither")
DEFAULT_SLOPE = 2.0  # for data too small to hold any out: a margin of 1 is 88%


class BaseSVM(ClassifierMixin, BaseEstimator):
    """Checks the data and predicts. A subclass fits ``machine_`` and gives the slope."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions({"rbf", "linear"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    machine_: Machine
    predicts_likeliest_class = True

    def _problem(
        self, X: Any, y: Any, groups: Any, sample_weight: Any
    ) -> tuple[Problem, np.ndarray]:
        """Give the rows that carry weight, and their places in ``X``."""
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        classes, codes = np.unique(y, return_inverse=True)
        check_class_count(len(classes))
        weights = weights * compute_class_weight(self.class_weight, classes=classes, y=y)[codes]
        rows = np.flatnonzero(weights)
        classes, codes = np.unique(y[rows], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y has {len(classes)} class with a weight above zero; an SVM needs at least two."
            )
        self.classes_ = classes
        groups = None if groups is None else encode(groups, len(y))[rows]
        return Problem(X[rows], codes, weights[rows], groups), rows

    def _slope(self) -> float:
        raise NotImplementedError

    @property
    def coef_(self) -> np.ndarray:
        """The weights of a linear kernel, (pairs of classes, features), as ``SVC`` has them."""
        return self._linear(lambda machine: machine.solution.coefficients.T @ machine.vectors)

    @property
    def intercept_(self) -> np.ndarray:
        """The constants that go with ``coef_``."""
        return self._linear(lambda machine: machine.solution.intercepts)

    def _linear(self, part: Callable[[Machine], np.ndarray]) -> np.ndarray:
        check_is_fitted(self)
        if self.machine_.kernel != "linear":
            raise AttributeError('Only kernel="linear" has coef_ and intercept_.')
        return part(self.machine_) * (-1 if len(self.classes_) == 2 else 1)

    def _margins(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.machine_.margins(validate_data(self, X, dtype=np.float64, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Give the class that wins most pairwise votes."""
        winners = vote(self._margins(X))
        return self.classes_[winners]

    def decision_function(self, X: Any) -> np.ndarray:
        """Give the margin for two classes, and an uncalibrated score per class for more."""
        margins = self._margins(X)
        if len(self.classes_) == 2:
            return -margins[:, 0]
        return np.log(probabilities(margins, DEFAULT_SLOPE).clip(np.finfo(float).tiny))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give calibrated probabilities. The largest agrees with ``predict``."""
        return probabilities(self._margins(X), self._slope())


@dataclass
class Calibration:
    """Keeps the training rows until probabilities are first asked for."""

    problem: Problem | None
    C: float
    known_slope: float = DEFAULT_SLOPE

    def slope(self, machine: Machine) -> float:
        """Give the slope from margins to odds. The first call fits it, and lets go of the rows."""
        if (p := self.problem) is not None:
            folds, kernel = p.folds(5), gram(machine.kernel, p.X, machine.sigma)
            margins, rows = [], []
            for fit, held in folds:
                if set(p.y[fit]) == set(p.y):
                    svc = SVC(kernel="precomputed", C=self.C)
                    solution = solve(svc, kernel[np.ix_(fit, fit)], p.y[fit], p.weights[fit])
                    margins.append(solution.margins(kernel[np.ix_(held, fit)]))
                    rows += list(held)
            if rows:
                self.known_slope = fit_slope(np.vstack(margins), p.y[rows], p.weights[rows])
            self.problem = None
        return self.known_slope


class SVMClassifier(BaseSVM):
    """A support vector machine with the kernel ``exp(-|x - y|^2 / (2 sigma^2))``, or a linear one.

    It predicts as ``SVC`` does. The kernel matrix is computed with BLAS: above 10,000 rows, only
    for those near the margin.

    Calibration takes five inner folds. It runs at the first ``predict_proba``, so a search that
    scores labels never pays for it; until then the model holds its training rows.

    Parameters
    ----------
    kernel : {"rbf", "linear"}
    sigma : float
        The kernel's width. Values near 1 suit features with a total variance of 1, such as
        those of ``HybridFeatures`` and ``SerialFusion``.
    C : float
        The penalty on errors.
    class_weight : dict, "balanced" or None

    Attributes
    ----------
    coef_, intercept_ : arrays
        For a linear kernel, as in ``SVC``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSVM._parameter_constraints,
        "sigma": [POSITIVE],
        "C": [POSITIVE],
    }

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        sigma: float = 1.0,
        C: float = 10.0,
        class_weight: dict[Any, float] | str | None = None,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.C = C
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit. Calibration holds out whole ``groups``, or else clusters of similar rows."""
        problem, _ = self._problem(X, y, groups, sample_weight)
        self.machine_ = train(problem, self.kernel, self.sigma, self.C)
        self.calibration_ = Calibration(problem[problem.sample()], self.C)
        return self

    def _slope(self) -> float:
        return self.calibration_.slope(self.machine_)
