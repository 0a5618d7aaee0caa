"""Folds for a table of numbers whose patients are not known.

One patient's slices lie close together. So where the rows form such clumps, holding out whole
clusters of similar rows keeps most patients on one side of each split.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors

from ._splits import Split, stratified_folds

_CLUSTER_ROWS, _FEWEST_CLUSTERS = 24, 20
# Slices of real patients give 0.5 to 0.7, and one slice from each patient gives 0.95.
_CLUMPED = 0.85


def clumps(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Number each row's cluster if the rows are clumped, and else each row."""
    if len(X) <= _FEWEST_CLUSTERS or _neighbour_ratio(X, y) >= _CLUMPED:
        return np.arange(len(X))
    distances = squareform(euclidean_distances(X - X.mean(0)), checks=False)
    n_clusters = max(_FEWEST_CLUSTERS, len(X) // _CLUSTER_ROWS)
    return fcluster(linkage(distances, "ward"), n_clusters, "maxclust")


def folds_without_groups(X: np.ndarray, y: np.ndarray, count: int) -> list[Split]:
    """Give stratified folds of whole clusters if the rows are clumped, and else of single rows."""
    folds = stratified_folds(y, clumps(X, y), count)
    # A class that is one cluster could never be tested.
    if {label for _, held in folds for label in y[held]} == set(y):
        return folds
    return stratified_folds(y, None, count)


def _neighbour_ratio(X: np.ndarray, y: np.ndarray) -> float:
    """Compare the distance to a row's nearest neighbour with that among independent rows.

    The independent rows are drawn with each class's own covariance.
    """
    random = np.random.default_rng(0)
    actual, expected = [], []
    for label in np.unique(y):
        if len(rows := X[y == label]) > 1:
            rows = (rows - rows.mean(0)).astype(np.float32)
            mixing = random.standard_normal((len(rows), len(rows)), np.float32) / len(rows) ** 0.5
            actual.append(_nearest(rows))
            expected.append(_nearest(mixing @ rows))
    usual = np.median(np.concatenate(expected)) if expected else 0
    return float(np.median(np.concatenate(actual)) / usual) if usual else 1.0


def _nearest(rows: np.ndarray) -> np.ndarray:
    return NearestNeighbors(n_neighbors=1, algorithm="brute").fit(rows).kneighbors()[0][:, 0]
