"""3 x 3 convolution by Winograd's F(4x4, 3x3), for inference on a CPU.

Each 4 x 4 tile of the output is ``A' [(G g G') * (B' d B)] A`` for the 6 x 6 input tile ``d``
and the filter ``g`` (Lavin and Gray, 2016): 36 multiplications in place of 144. Summed over
channels, the products are 36 matrix products, which BLAS does. Numba does the two transforms.
"""

import math

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ..engine import compiled_kernel

# Channels transformed at once. As a constant it lets LLVM vectorise the innermost loops.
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
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for c in range(_LANES):
        target[c] = source[c]


@numba.njit(inline="always")
def _place(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """Give the image, the top row and the left column of an output tile."""
    down, across = (height + 3) // 4, (width + 3) // 4
    return tile // (down * across), 4 * (tile // across % down), 4 * (tile % across)


@_kernel
def _to_tiles(x: np.ndarray, first: int, tiles: np.ndarray) -> None:
    """Fill ``tiles`` (count, 36, C) with B' d B, from tile number ``first`` of ``x`` on."""
    _, height, width, channels = x.shape
    d = np.empty((6, 6, _LANES), np.float32)
    padding = np.zeros(_LANES, np.float32)
    for t in range(len(tiles)):
        image, top, left = _place(first + t, height, width)
        for lane in range(0, channels, _LANES):
            for i in range(6):
                for j in range(6):
                    row, column = top + i - 1, left + j - 1
                    if 0 <= row < height and 0 <= column < width:
                        _copy(x[image, row, column, lane:], d[i, j])
                    else:
                        _copy(padding, d[i, j])
            for j in range(6):
                _times_b(d[:, j])
            for i in range(6):
                _times_b(d[i])
                for j in range(6):
                    _copy(d[i, j], tiles[t, 6 * i + j, lane:])


@_kernel
def _from_tiles(
    tiles: np.ndarray, first: int, bias: np.ndarray, floor: np.float32, y: np.ndarray
) -> None:
    """Write max(A' m A + bias, floor) to ``y``, from its tile number ``first`` on."""
    _, height, width, channels = y.shape
    m = np.empty((6, 6, _LANES), np.float32)
    for t in range(len(tiles)):
        image, top, left = _place(first + t, height, width)
        for lane in range(0, channels, _LANES):
            offset = bias[lane:]
            for i in range(6):
                for j in range(6):
                    _copy(tiles[t, 6 * i + j, lane:], m[i, j])
                _times_a(m[i])
            for j in range(min(4, width - left)):
                _times_a(m[:, j])
                for i in range(min(4, height - top)):
                    pixel = y[image, top + i, left + j, lane:]
                    for c in range(_LANES):
                        pixel[c] = max(m[i, j, c] + offset[c], floor)


def _multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """numpy is quicker on one thread. On several, its threads and torch's would fight for cores."""
    if torch.get_num_threads() == 1:
        np.matmul(a, b, out=out)
    else:
        torch.bmm(torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))


class WinogradConv(nn.Module):
    """A frozen float32 convolution, with the ReLU after it if asked. Channels come in 64s."""

    def __init__(self, conv: nn.Conv2d, *, relu: bool = False) -> None:
        super().__init__()
        g = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1).numpy()
        self.filters = (np.kron(_G, _G).astype(np.float32) @ g).reshape(36, conv.in_channels, -1)
        self.offset = (
            (torch.zeros(conv.out_channels) if conv.bias is None else conv.bias).detach().numpy()
        )
        self.floor = np.float32(0 if relu else -np.inf)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1).contiguous().numpy()
        n, height, width, channels = pixels.shape
        y = np.empty((n, height, width, len(self.offset)), np.float32)
        total = n * math.ceil(height / 4) * math.ceil(width / 4)
        step = math.ceil(total / math.ceil(total / max(_MIN_TILES, channels)))
        tiles = np.empty((step, 36, channels), np.float32)
        products = np.empty((step, 36, len(self.offset)), np.float32)
        for first in range(0, total, step):
            v, m = tiles[: total - first], products[: total - first]
            _to_tiles(pixels, first, v)
            _multiply(v.swapaxes(0, 1), self.filters, m.swapaxes(0, 1))
            _from_tiles(m, first, self.offset, self.floor, y)
        return torch.from_numpy(y).permute(0, 3, 1, 2)
