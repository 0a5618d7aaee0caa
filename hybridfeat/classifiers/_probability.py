"""Pairwise margins become labels and probabilities that agree with each other."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp


def _table(margins: np.ndarray) -> np.ndarray:
    """Spread margins (n, pairs) into (n, k, k), where [i, j] is how far class i leads class j."""
    count = round((1 + np.sqrt(1 + 8 * margins.shape[1])) / 2)
    first, second = np.triu_indices(count, 1)
    table = np.zeros((len(margins), count, count))
    table[:, first, second], table[:, second, first] = margins, -margins
    return table


def vote(margins: np.ndarray) -> np.ndarray:
    """Give the class that wins most pairs; as in libsvm, the first of any that tie."""
    return (_table(margins) > 0).sum(2).argmax(1)


def _coupled(table: np.ndarray, slope: float) -> np.ndarray:
    """Couple the pairwise odds exp(slope x margin), by the rule of Price et al. (1994)."""
    return log_softmax(-logsumexp(-slope * table, axis=2), axis=1)


def probabilities(margins: np.ndarray, slope: float) -> np.ndarray:
    """Give probabilities whose largest is the vote's winner.

    Where coupling puts other classes as high, they and the winner share their mass evenly.
    """
    p = np.exp(_coupled(_table(margins), slope))
    rows, winner = np.arange(len(p)), vote(margins)
    level = p >= p[rows, winner, None]
    p = np.where(level, (p * level).sum(1, keepdims=True) / level.sum(1, keepdims=True), p)
    p[rows, winner] += 1e-6 * (level.sum(1) > 1)
    return p / p.sum(1, keepdims=True)


def fit_slope(margins: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Find the slope of least log loss on held-out margins.

    As in Platt's method, the targets stop short of 1, so separable data gives a finite slope.
    """
    table = _table(margins)
    count = table.shape[1]
    targets = (len(y) * np.eye(count)[y] + 1) / (len(y) + count)

    def loss(log_slope: float) -> float:
        return -weights @ (targets * _coupled(table, np.exp(log_slope))).sum(1)

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 8), method="bounded").x))


def hinge_loss(margins: np.ndarray, y: np.ndarray) -> float:
    """Give the mean amount by which the true class's leads fall short of 1."""
    return float(np.maximum(0, 1 - _table(margins)[np.arange(len(y)), y]).mean())


def least_lead(margins: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give each row's smallest lead of its true class over another."""
    leads = _table(margins)[np.arange(len(y)), y]
    leads[np.arange(len(y)), y] = np.inf
    return leads.min(1)
