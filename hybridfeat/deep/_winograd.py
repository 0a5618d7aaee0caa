"""3 x 3 convolution by Winograd's F(4x4, 3x3), for inference on a CPU.

Each 4 x 4 tile of the output is ``A' [(G g G') * (B' d B)] A`` for the 6 x 6 input tile ``d``
and the filter ``g`` (Lavin and Gray, 2016): 36 multiplications in place of 144. Summed over
channels, the products are 36 matrix products, which BLAS does. Numba does the two transforms.
"""

import math
from collections.abc import Callable
from functools import partial

import numba
import numpy as np
import torch
from torch import Tensor, nn

from ..engine import compiled_kernel, share_out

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


@numba.njit(inline="always")
def _largest(rows: np.ndarray, left: int, target: np.ndarray) -> None:
    """Take the largest of the 2 x 2 pixels that begin at ``left`` in two rows."""
    for c in range(_LANES):
        upper = max(rows[0, left, c], rows[0, left + 1, c])
        target[c] = max(upper, max(rows[1, left, c], rows[1, left + 1, c]))


@numba.njit(inline="always")
def _finish(pixel: np.ndarray, offset: np.ndarray, floor: np.float32, target: np.ndarray) -> None:
    for c in range(_LANES):
        target[c] = max(pixel[c] + offset[c], floor)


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
    _, height, width, channels = y.shape
    side = 2 if pool else 4
    m = np.empty((6, 6, _LANES), np.float32)
    for t in range(len(tiles)):
        image, top, left = _place(first + t, shape[0], shape[1])
        top, left = top * side // 4, left * side // 4
        for lane in range(0, channels, _LANES):
            for i in range(6):
                for j in range(6):
                    _copy(tiles[t, 6 * i + j, lane:], m[i, j])
                _times_a(m[i])
            for j in range(4):
                _times_a(m[:, j])
            for i in range(min(side, height - top)):
                for j in range(min(side, width - left)):
                    if pool:
                        _largest(m[2 * i : 2 * i + 2], 2 * j, m[5, 5])
                    pixel = m[5, 5] if pool else m[i, j]
                    _finish(pixel, bias[lane:], floor, y[image, top + i, left + j, lane:])


class WinogradConv(nn.Module):
    """A frozen float32 convolution, with the ReLU and the 2 x 2 max-pooling after it if asked.

    Its channels come in sets of 64. It uses as many threads as torch does.
    """

    def __init__(self, conv: nn.Conv2d, *, relu: bool = False, pool: bool = False) -> None:
        super().__init__()
        g = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1).numpy()
        self.filters = (np.kron(_G, _G).astype(np.float32) @ g).reshape(36, conv.in_channels, -1)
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
            self._convolve(pixels, y, np.matmul, range(total))
        elif total >= _MIN_TILES * threads // 2:
            share_out(partial(self._convolve, pixels, y, _multiply), total)
        else:  # With so few tiles, reading the filters takes the time. Each thread reads some.
            self._convolve(pixels, y, _multiply_in_threads, range(total))
        return torch.from_numpy(y).permute(0, 3, 1, 2)

    def _convolve(
        self, pixels: np.ndarray, y: np.ndarray, multiply: Callable[..., object], numbers: range
    ) -> None:
        """Fill the tiles of ``y`` that have these numbers."""
        _, height, width, channels = pixels.shape
        step = math.ceil(len(numbers) / math.ceil(len(numbers) / max(_MIN_TILES, channels)))
        tiles = np.empty((step, 36, channels), np.float32)
        products = np.empty((step, 36, len(self.offset)), np.float32)
        for first in numbers[::step]:
            v, m = tiles[: numbers.stop - first], products[: numbers.stop - first]
            _to_tiles(pixels, first, v)
            multiply(v.swapaxes(0, 1), self.filters, m.swapaxes(0, 1))
            _from_tiles(m, first, (height, width), self.offset, self.floor, self.pool, y)


def _multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Multiply with torch. numpy is a little quicker, but has one thread count for all threads."""
    torch.bmm(torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(out))


def _multiply_in_threads(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    share_out(lambda part: _multiply(*(x[part.start : part.stop] for x in (a, b, out))), len(a))
