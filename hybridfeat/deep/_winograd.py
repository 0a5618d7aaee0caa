"""3 x 3 convolution by Winograd's F(4x4, 3x3), for inference on a CPU.

Each 4 x 4 tile of the output is ``A' [(G g G') * (B' d B)] A`` for the 6 x 6 input tile ``d``
and the filter ``g`` (Lavin and Gray, 2016): 36 multiplications in place of 144. Summed over
channels, the products are 36 matrix products. Numba does the two transforms.
"""

import math
from functools import partial

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ..engine import compiled_kernel, share_out
from ._products import Product, Products

# This many channels are transformed at once. As a constant, it lets LLVM vectorise the arithmetic.
# The loops that copy read it from a shape instead, or LLVM would unroll them into scalar moves.
# They take all of a pixel's channels in a row, so that the processor can fetch memory ahead.
_LANES = 64
# Tiles multiplied at once: enough to pay for reading the filters, few enough to stay in cache.
_MIN_TILES = 112

_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_2, _4, _5, _8 = (np.float32(value) for value in (2, 4, 5, 8))

_kernel = compiled_kernel("contract")


@numba.njit(inline="always")
def _times_b(d: np.ndarray) -> None:
    """Multiply the six rows of ``d`` by B', in place."""
    for c in range(_LANES):
        p, q = d[4, c] - _4 * d[2, c], d[3, c] - _4 * d[1, c]
        r, s = d[4, c] - d[2, c], _2 * (d[3, c] - d[1, c])
        d[0, c] = _4 * d[0, c] - _5 * d[2, c] + d[4, c]
        d[5, c] = _4 * d[1, c] - _5 * d[3, c] + d[5, c]
        d[1, c], d[2, c], d[3, c], d[4, c] = p + q, p - q, r + s, r - s


@numba.njit(inline="always")
def _times_a(m: np.ndarray) -> None:
    """Multiply the six rows of ``m`` by A', into its first four."""
    for c in range(_LANES):
        p, q, r, s = m[1, c] + m[2, c], m[1, c] - m[2, c], m[3, c] + m[4, c], m[3, c] - m[4, c]
        m[0, c] += p + r
        m[1, c], m[2, c], m[3, c] = q + _2 * s, p + _4 * r, q + _8 * s + m[5, c]


@numba.njit(inline="always")
def _place(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """Give the image, the top row and the left column of an output tile."""
    down, across = (height + 3) // 4, (width + 3) // 4
    return tile // (down * across), 4 * (tile // across % down), 4 * (tile % across)


@_kernel
def _to_tiles(x: np.ndarray, first: int, tiles: np.ndarray) -> None:
    """Fill ``tiles`` (count, 36, groups, lanes) with B' d B, from tile ``first`` of ``x`` on."""
    _, height, width, groups, lanes = x.shape
    d = np.empty((groups, 6, 6, _LANES), np.float32)
    for t in range(len(tiles)):
        image, top, left = _place(first + t, height, width)
        for i in range(6):
            for j in range(6):
                row, column = top + i - 1, left + j - 1
                is_inside = 0 <= row < height and 0 <= column < width
                for group in range(groups):
                    for c in range(lanes):
                        d[group, i, j, c] = x[image, row, column, group, c] if is_inside else 0
        for group in range(groups):
            for j in range(6):
                _times_b(d[group, :, j])
            for i in range(6):
                _times_b(d[group, i])
        for i in range(6):
            for j in range(6):
                for group in range(groups):
                    for c in range(lanes):
                        tiles[t, 6 * i + j, group, c] = d[group, i, j, c]


@numba.njit(inline="always")
def _pool(m: np.ndarray) -> None:
    """Put the largest of each 2 x 2 pixels of a 4 x 4 tile in its upper left quarter."""
    for i in range(2):
        for j in range(4):
            for c in range(_LANES):
                m[i, j, c] = max(m[2 * i, j, c], m[2 * i + 1, j, c])
        for j in range(2):
            for c in range(_LANES):
                m[i, j, c] = max(m[i, 2 * j, c], m[i, 2 * j + 1, c])


@_kernel
def _from_tiles(
    tiles: np.ndarray,
    first: int,
    shape: tuple[int, int],
    bias: np.ndarray,
    floor: np.float32,
    pool: bool,
    y: np.ndarray,
) -> None:
    """Write max(A' m A + bias, floor) to ``y``, from tile ``first`` of a map of ``shape`` on.

    With ``pool``, only the largest of each 2 x 2 pixels is written.
    """
    _, height, width, groups, lanes = y.shape
    side = 2 if pool else 4
    m = np.empty((groups, 6, 6, _LANES), np.float32)
    for t in range(len(tiles)):
        image, top, left = _place(first + t, shape[0], shape[1])
        top, left = top * side // 4, left * side // 4
        for i in range(6):
            for j in range(6):
                for group in range(groups):
                    for c in range(lanes):
                        m[group, i, j, c] = tiles[t, 6 * i + j, group, c]
        for group in range(groups):
            for i in range(6):
                _times_a(m[group, i])
            for j in range(4):
                _times_a(m[group, :, j])
            if pool:
                _pool(m[group])
        for i in range(min(side, height - top)):
            for j in range(min(side, width - left)):
                for group in range(groups):
                    for c in range(lanes):
                        value = m[group, i, j, c] + bias[group, c]
                        y[image, top + i, left + j, group, c] = max(value, floor)


def _grouped(values: np.ndarray) -> np.ndarray:
    """View the last axis, that of the channels, as (groups, lanes)."""
    return values.reshape(*values.shape[:-1], values.shape[-1] // _LANES, _LANES)


class WinogradConv(nn.Module):
    """A frozen float32 convolution, with the ReLU and the 2 x 2 max-pooling after it if asked.

    Its channels come in sets of 64. It uses as many threads as torch does.
    """

    def __init__(self, conv: nn.Conv2d, *, relu: bool = False, pool: bool = False) -> None:
        super().__init__()
        g = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1).numpy()
        filters = (np.kron(_G, _G).astype(np.float32) @ g).reshape(36, conv.in_channels, -1)
        self.products = Products.of(filters)
        self.offset = (
            (torch.zeros(conv.out_channels) if conv.bias is None else conv.bias).detach().numpy()
        )
        self.floor, self.pool = np.float32(0 if relu else -np.inf), pool

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1).contiguous().numpy()
        n, height, width, _ = pixels.shape
        stride = 2 if self.pool else 1
        y = np.empty((n, height // stride, width // stride, len(self.offset)), np.float32)
        total, threads = n * math.ceil(height / 4) * math.ceil(width / 4), torch.get_num_threads()
        if threads == 1:
            self._convolve(pixels, y, self.products.alone, range(total))
        elif total >= _MIN_TILES * threads // 2:
            share_out(partial(self._convolve, pixels, y, self.products.as_helper), total)
        else:  # With so few tiles, reading the filters takes the time. Each thread reads some.
            self._convolve(pixels, y, self.products.in_threads, range(total))
        return torch.from_numpy(y).permute(0, 3, 1, 2)

    def _convolve(
        self, pixels: np.ndarray, y: np.ndarray, multiply: Product, numbers: range
    ) -> None:
        """Fill the tiles of ``y`` that have these numbers."""
        _, height, width, channels = pixels.shape
        step = math.ceil(len(numbers) / math.ceil(len(numbers) / max(_MIN_TILES, channels)))
        tiles = np.empty((step, 36, channels), np.float32)
        ending = (height, width), _grouped(self.offset), self.floor, self.pool, _grouped(y)
        for first in numbers[::step]:
            v = tiles[: numbers.stop - first]
            _to_tiles(_grouped(pixels), first, _grouped(v))
            _from_tiles(_grouped(multiply(v)), first, *ending)
