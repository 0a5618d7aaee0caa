"""``SerialFusion``: scale, PCA and concatenate blocks of columns."""

import hashlib
import threading
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from cachetools import LRUCache, cached
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from ..engine import NOISE, column_scale

_FLOATS = [np.float64, np.float32]


def _bytes(arrays: Sequence[np.ndarray]) -> int:
    return sum(array.nbytes for array in arrays)


# A search over a whole pipeline meets each fold's table once per candidate.
@cached(
    LRUCache(256 * 2**20, _bytes),
    key=lambda block, count: (hashlib.sha256(block.data).digest(), block.shape, block.dtype, count),
    lock=threading.Lock(),
)
def _principal_axes(block: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the mean, the map that standardises and rotates, and the variance along each axis."""
    mean, spread, varies = column_scale(block)
    if not varies.any():
        return mean, np.zeros((block.shape[1], 0)), np.zeros(0)
    standard = (block[:, varies] - mean[varies]) / spread[varies]
    pca = PCA(svd_solver="covariance_eigh" if len(standard) > varies.sum() else "full").fit(
        standard
    )
    variance = pca.explained_variance_ * (1 - 1 / len(block))
    filled = min(count, int((variance > NOISE**2 * variance[0]).sum()))
    axes = np.zeros((block.shape[1], filled))
    axes[varies] = pca.components_[:filled].T / spread[varies, None]
    return mean, axes, variance


class SerialFusion(TransformerMixin, BaseEstimator):
    """Standardise each block of columns, sort it by PCA, and concatenate the blocks.

    The output has a total variance of 1 on the training rows, which is the scale that an SVM's
    sigma assumes. There is no whitening, so at full rank PCA changes no distance.

    Parameters
    ----------
    block_sizes : sequence of int, optional
        The widths of the consecutive blocks. By default all columns are one block.
    n_components : int or sequence of int, optional
        The output width of each block; by default its input width. Columns that the training
        data cannot fill are zero.
    weights : sequence of float, optional
        The blocks' relative shares of the variance. By default each input column counts alike.

    Attributes
    ----------
    n_components_ : tuple of int
        How many columns of each block are filled.
    explained_variance_ratio_ : list of arrays
        For each block, the share of its variance along each filled axis.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "block_sizes": ["array-like", None],
        "n_components": ["array-like", Integral, None],
        "weights": ["array-like", None],
    }

    def __init__(
        self,
        block_sizes: Sequence[int] | None = None,
        *,
        n_components: int | Sequence[int | None] | None = None,
        weights: Sequence[float] | None = None,
    ) -> None:
        self.block_sizes = block_sizes
        self.n_components = n_components
        self.weights = weights

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the scaling and the axes of each block."""
        self._validate_params()
        X = validate_data(self, X, dtype=_FLOATS)
        sizes, self.widths_ = self._layout(X.shape[1])
        blocks = np.split(X, np.cumsum(sizes)[:-1], axis=1)
        found = map(_principal_axes, map(np.ascontiguousarray, blocks), self.widths_, strict=True)
        means, axes, variances = zip(*found, strict=True)
        self.n_components_ = tuple(a.shape[1] for a in axes)
        kept = [v[:count] for v, count in zip(variances, self.n_components_, strict=True)]
        self.explained_variance_ratio_ = [k / v.sum() for k, v in zip(kept, variances, strict=True)]
        totals = np.array([k.sum() for k in kept])
        shares = totals if self.weights is None else np.asarray(self.weights) * (totals > 0)
        gains = np.sqrt(shares / (shares.sum() or 1) / np.where(totals > 0, totals, 1))
        self.mean_ = np.concatenate(means)
        self.axes_ = [a * gain for a, gain in zip(axes, gains, strict=True)]
        return self

    def _layout(self, columns: int) -> tuple[list[int], list[int]]:
        sizes = [columns] if self.block_sizes is None else list(self.block_sizes)
        if not _are_counts(sizes) or sum(sizes) != columns:
            raise ValueError(
                f"block_sizes={self.block_sizes!r} must be positive and add up to "
                f"X's {columns} columns."
            )
        asked: Any = self.n_components
        asked = [asked] * len(sizes) if np.ndim(asked) == 0 else list(asked)
        if len(asked) != len(sizes) or not _are_counts([n for n in asked if n is not None]):
            raise ValueError(
                f"n_components={self.n_components!r} must give a positive count "
                f"for each of {len(sizes)} blocks."
            )
        if self.weights is not None and not (
            len(self.weights) == len(sizes)
            and all(isinstance(w, Real) and 0 <= float(w) < np.inf for w in self.weights)
            and any(self.weights)
        ):
            raise ValueError(
                f"weights={self.weights!r} must give {len(sizes)} shares of 0 or more, not all 0."
            )
        return sizes, [n or size for n, size in zip(asked, sizes, strict=True)]

    def transform(self, X: Any) -> np.ndarray:
        """Give the fused columns."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False)
        fused = np.zeros((len(X), sum(self.widths_)), X.dtype)
        source = target = 0
        for axes, width in zip(self.axes_, self.widths_, strict=True):
            columns = slice(source, source + len(axes))
            fused[:, target : target + axes.shape[1]] = (X[:, columns] - self.mean_[columns]) @ axes
            source, target = columns.stop, target + width
        return fused

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names ``block0_pc0``, ``block0_pc1``, ..."""
        check_is_fitted(self)
        _check_feature_names_in(self, input_features)
        return component_names([f"block{i}" for i in range(len(self.widths_))], self.widths_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _are_counts(values: Sequence[Any]) -> bool:
    return all(isinstance(value, Integral) and int(value) > 0 for value in values)


def component_names(blocks: Sequence[str], widths: Sequence[int]) -> np.ndarray:
    pairs = zip(blocks, widths, strict=True)
    return np.array([f"{block}_pc{i}" for block, width in pairs for i in range(width)], object)
