"""Winograd convolution that can be trained, for the wide and small maps of a last block.

It is F(5x5, 3x3) in matrix products alone, so that autograd gives its gradients. With hundreds of
channels the transforms cost little beside the products.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

_OUT, _IN = 5, 7  # the sides of a tile
_FEWEST_TILES = 100


def _evaluation(terms: int) -> np.ndarray:
    """Give the matrix that evaluates a polynomial at Toom-Cook's points, the last at infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -2, 0.5], terms, True), np.eye(terms)[-1]])


_G, _B, _A = (
    torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)
    for matrix in (_evaluation(3), np.linalg.inv(_evaluation(_IN)).T, _evaluation(_OUT).T)
)


class TrainableWinograd(nn.Conv2d):
    """A 3 x 3 convolution with the weights of ``Conv2d``. Small batches run directly."""

    def forward(self, input: Tensor) -> Tensor:
        n, channels, height, width = input.shape
        down, across = math.ceil(height / _OUT), math.ceil(width / _OUT)
        if n * down * across < _FEWEST_TILES:
            return super().forward(input)
        padding = 0, 0, 1, _OUT * across + 1 - width, 1, _OUT * down + 1 - height
        pixels = F.pad(input.permute(0, 2, 3, 1), padding)
        places = torch.arange(pixels[..., 0].numel()).view(pixels.shape[:3])
        places = places.unfold(1, _IN, _OUT).unfold(2, _IN, _OUT).permute(3, 4, 0, 1, 2)
        tiles = _B @ pixels.flatten(0, 2).index_select(0, places.flatten()).view(_IN**2, -1)
        filters = _G @ self.weight.permute(2, 3, 1, 0).reshape(9, -1)
        products = tiles.view(_IN**2, -1, channels) @ filters.view(_IN**2, channels, -1)
        y = (_A @ products.flatten(1)).view(_OUT, _OUT, n, down, across, -1)
        y = y.permute(2, 3, 0, 4, 1, 5).reshape(n, _OUT * down, _OUT * across, -1)
        y = y[:, :height, :width]
        return (y if self.bias is None else y + self.bias).permute(0, 3, 1, 2)
