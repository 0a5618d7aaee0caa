"""The uniform discrete curvelet transform (Nguyen and Chauris, 2010), on ``curvelets``' windows."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ._bank import Bands, Bank, as_batch, by_scale


def curvelet_multiple(wedges: Sequence[int]) -> int:
    """Give the number that the image's sides must divide by."""
    if not wedges or any(count not in (6, 12, 24, 48) for count in wedges):
        raise ValueError(f"wedges={wedges!r} must give 6, 12, 24 or 48 for each scale.")
    return max(count // 3 * 2**finer for finer, count in enumerate(reversed(wedges)))


@functools.lru_cache(16)
def curvelet_bank(
    shape: tuple[int, ...], wedges: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Bank:
    from curvelets.numpy import UDCT

    udct = UDCT(shape, angular_wedges_config=np.array([[count // 2] * 2 for count in wedges]))
    bank = []
    for scale, (cones, steps) in enumerate(zip(udct.windows, udct.decimation_ratios, strict=True)):
        bands = []
        for windows, step in zip(cones, steps, strict=True):
            gain = math.sqrt(2 * step.prod()) if scale else 2 ** (len(wedges) - 1)
            filters = gain * np.stack([window.to_dense() for window in windows])
            bands.append(Bands(filters, step, dtype, device, real=False))
        bank.append(bands)
    return bank


def curvelet(
    images: Tensor | np.ndarray, *, wedges: Sequence[int] = (6, 12, 12)
) -> list[list[Tensor]]:
    """Transform images (..., H, W) as ``curvelets.numpy.UDCT`` does.

    Returns the complex bands ``[[low-pass], [wedge, ...], ...]``, from coarse to fine, with
    ``wedges[i]`` directions at scale i. Sides that the scales do not divide are refused.
    """
    x = as_batch(images, curvelet_multiple(wedges))
    spectrum = torch.fft.rfft2(x)
    bank = curvelet_bank(tuple(x.shape[-2:]), tuple(wedges), spectrum.dtype, x.device)
    return by_scale(bank, spectrum)
