"""Pool frozen maps under an attention, and steady the result against a left-right flip."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional as F

from ._attention import attention
from ._frozen import TEXTURE, TEXTURE_GRID

_DAMPED = 256  # At most this many directions are damped.


def mean_attention(scores: Tensor, counted: Tensor) -> Tensor:
    """Average the attention of the heads that ``counted`` (heads, n) marks.

    The scores are (heads, n, views, G, G), and the weights (n, views, g, g) add up to 1 in a view.
    """
    each = attention(scores.flatten(0, 2)).unflatten(0, scores.shape[:3])
    weights = (each * counted.to(each)[..., None, None, None]).sum(0)
    return weights / weights.sum((2, 3), keepdim=True)


def pooled_maps(maps: Tensor, weights: Tensor) -> Tensor:
    """Give the weighted means (n, views, C) of maps (n, views, g, g, C)."""
    return torch.einsum("nvij,nvijc->nvc", weights, maps)


def pooled_texture(cells: Tensor, weights: Tensor, n_sequences: int) -> Tensor:
    """Give each sequence's texture statistics under the first view's weights, for every view."""
    coarse = F.interpolate(weights[:, :1], TEXTURE_GRID, mode="bilinear", antialias=True)[:, 0]
    table = torch.cat([TEXTURE.features(own, coarse) for own in cells.chunk(n_sequences, 1)], 1)
    return table[:, None].expand(-1, weights.shape[1], -1)


@dataclass(frozen=True)
class Damping:
    """Shrinks the directions in which features change when their image is mirrored.

    Such a change says nothing of the lesion's kind. Once it is damped, one view of a new image
    serves as well as the mean of two.

    Examples
    --------
    >>> plain = np.random.default_rng(0).normal(size=(50, 3))
    >>> Damping.fit(plain, plain * [-1, 1, 1])(np.ones((1, 3))).round(2).tolist()
    [[0.5, 1.0, 1.0]]
    """

    axes: np.ndarray  # These are orthonormal rows (directions, columns).
    removed: np.ndarray  # This is the share that is taken away along each.

    @classmethod
    def fit(cls, plain: np.ndarray, mirrored: np.ndarray) -> Self:
        """Learn from the standardised features (n, columns) of images and their mirror images."""
        changes = plain - mirrored
        rank = min(changes.shape)
        _, sizes, axes = randomized_svd(changes, min(rank, _DAMPED), n_iter=3, random_state=0)
        typical = np.square(changes).sum() / rank + 1e-6
        return cls(axes, 1 - (1 + sizes**2 / typical) ** -0.5)

    def __call__(self, table: np.ndarray) -> np.ndarray:
        return table - (table @ self.axes.T * self.removed) @ self.axes
