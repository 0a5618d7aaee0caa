"""The separable discrete wavelet transform."""

import functools

import numpy as np
import pywt
import torch
from torch import Tensor

from ._bank import as_batch

_BLOCK = 16  # outputs that one small matrix gives


@functools.lru_cache(64)
def _analysis(
    length: int, wavelet: str, mode: str, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor, int]:
    """One level along an axis is a banded matrix. Its rows give approximation and detail in turn.

    Gives its blocks of rows without their zero columns, the columns kept, and the number of rows.
    """
    matrix = np.stack(pywt.dwt(np.eye(length), wavelet, mode, axis=0), 1).reshape(-1, length)
    blocks = np.pad(matrix, [(0, -len(matrix) % _BLOCK), (0, 0)]).reshape(-1, _BLOCK, length)
    used = blocks.any(1)
    columns = np.argsort(~used, kind="stable")[:, : used.sum(1).max()]
    dense = torch.tensor(
        np.take_along_axis(blocks, columns[:, None], 2), dtype=dtype, device=device
    )
    return dense, torch.tensor(columns.ravel(), device=device), len(matrix)


def _down_columns(x: Tensor, wavelet: str, mode: str) -> Tensor:
    """Filter (n, H, W) along H. Gives (n, h, 2, W): the approximation and the detail."""
    blocks, rows, count = _analysis(x.shape[1], wavelet, mode, x.dtype, x.device)
    y = blocks @ x.index_select(1, rows).unflatten(1, (len(blocks), -1))
    return y.flatten(1, 2)[:, :count].unflatten(1, (-1, 2))


def dwt_levels(x: Tensor, wavelet: str, levels: int, mode: str) -> list[Tensor]:
    """Give the bands (n, count, w, h) of each scale of images (n, H, W), transposed."""
    details = []
    for _ in range(levels):
        half = _down_columns(x, wavelet, mode).permute(0, 3, 2, 1).contiguous()
        both = _down_columns(half.flatten(2), wavelet, mode).flatten(2)
        bands = both.unflatten(2, (4, -1)).transpose(1, 2)
        details.append(bands[:, 1:])
        x = bands[:, 0].mT.contiguous()
    return [x.mT[:, None], *reversed(details)]


def dwt(
    images: Tensor | np.ndarray,
    *,
    wavelet: str = "db4",
    levels: int = 3,
    mode: str = "periodization",
) -> list[list[Tensor]]:
    """Transform images (..., H, W) as ``pywt.wavedec2`` does.

    Returns ``[[approximation], [horizontal, vertical, diagonal], ...]``, from coarse to fine.
    """
    x = as_batch(images)
    scales = dwt_levels(x.reshape(-1, *x.shape[-2:]), wavelet, levels, mode)
    return [[b.reshape(*x.shape[:-2], *b.shape[1:]) for b in s.mT.unbind(1)] for s in scales]
