"""The 36 matrix products of Winograd convolution, by whichever library is the quickest.

Each function multiplies tiles (count, 36, C) by filters (36, C, K), and gives (count, 36, K).
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ..engine import BatchFunction, share_out
from . import _onednn

Product = Callable[[np.ndarray], np.ndarray]


class Products(NamedTuple):
    """Three ways to multiply tiles by one layer's filters."""

    alone: Product  # This is for a thread that has one core and no helpers.
    as_helper: Product  # This is for one of several threads that share out the tiles.
    in_threads: Product  # This shares out the filters itself.

    @classmethod
    def of(cls, filters: np.ndarray) -> Products:
        if _onednn.is_quicker():
            product = partial(_by_onednn, _onednn.convolution(_as_convolution(filters)))
            return cls(product, product, product)
        # numpy is a little quicker than torch, but has one thread count for all threads.
        matmuls = np.matmul, _matmul, _matmul_in_threads
        return cls(*(partial(_by_blas, matmul, filters) for matmul in matmuls))


def _as_convolution(filters: np.ndarray) -> nn.Conv2d:
    """Give the products as a 1 x 1 convolution in 36 groups, which oneDNN does in one call."""
    count, channels, outputs = filters.shape
    conv = nn.Conv2d(count * channels, count * outputs, 1, groups=count, bias=False, device="meta")
    conv.weight = nn.Parameter(torch.from_numpy(filters).mT.reshape(conv.weight.shape), False)
    return conv


def _by_onednn(convolve: BatchFunction, tiles: np.ndarray) -> np.ndarray:
    column = torch.from_numpy(tiles).view(1, len(tiles), 1, -1).permute(0, 3, 1, 2)
    return convolve(column).permute(0, 2, 3, 1).view(len(tiles), 36, -1).numpy()


def _by_blas(matmul: Callable[..., object], filters: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    products = np.empty((len(tiles), 36, filters.shape[2]), np.float32)
    matmul(tiles.swapaxes(0, 1), filters, products.swapaxes(0, 1))
    return products


def _matmul(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    torch.bmm(torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))


def _matmul_in_threads(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    share_out(lambda part: _matmul(*(x[part.start : part.stop] for x in (a, b, out))), len(a))
