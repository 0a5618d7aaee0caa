"""The fine detail of thumbnails, by which images are compared.

Thumbnails of different heads correlate highly, because skull and outline dominate them. Their
detail does not, once the contrast is evened out so that faint tissue counts as much as the skull.
"""

import math
from functools import cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

SIDE = 64
_FAINT = 0.012  # Contrast below this is mostly noise and compression.


def blur(images: Tensor, sigma: float) -> Tensor:
    """Smooth images (..., SIDE, SIDE) with a Gaussian."""
    matrix = _blur_matrix(sigma)
    return matrix @ images @ matrix.T


@cache
def _blur_matrix(sigma: float) -> Tensor:
    return torch.from_numpy(gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0))


def detail(
    images: Tensor, scale: float, mask: Tensor | None = None, softening: float = 0.0
) -> Tensor:
    """Give the detail of images (..., SIDE, SIDE) in [0, 1]. A larger scale gives coarser detail.

    Pixels at which ``mask`` is 0 are ignored, so that its edge adds no detail, and get 0.
    ``softening`` is a further blur, in pixels.
    """
    sigmas = [math.hypot(sigma * scale, softening) for sigma in (0.7, 2.0)]
    if mask is None:
        band = blur(images, sigmas[0]) - blur(images, sigmas[1])
    else:
        fine, coarse = (blur(images * mask, s) * (mask / (blur(mask, s) + 1e-6)) for s in sigmas)
        band = fine - coarse
    return band * (blur(band.square(), 2 * scale) + _FAINT**2).rsqrt()
