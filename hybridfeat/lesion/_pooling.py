"""Pool frozen maps under an attention."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ._attention import attention
from ._frozen import TEXTURE, TEXTURE_GRID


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
