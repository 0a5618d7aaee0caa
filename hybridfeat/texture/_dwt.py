"""The separable discrete wavelet transform."""

import functools

import numpy as np
import pywt
import torch
from torch import Tensor

from ._bank import as_batch


@functools.lru_cache(64)
def _analysis(
    length: int, wavelet: str, mode: str, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """One level along one axis is a matrix: the approximation's columns, then the detail's."""
    return torch.as_tensor(
        np.hstack(pywt.dwt(np.eye(length), wavelet, mode)), dtype=dtype, device=device
    )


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
    details = []
    for _ in range(levels):
        rows, columns = (_analysis(side, wavelet, mode, x.dtype, x.device) for side in x.shape[-2:])
        top, bottom = (rows.T @ (x @ columns)).chunk(2, -2)
        (x, vertical), (horizontal, diagonal) = top.chunk(2, -1), bottom.chunk(2, -1)
        details.append([horizontal, vertical, diagonal])
    return [[x], *reversed(details)]
