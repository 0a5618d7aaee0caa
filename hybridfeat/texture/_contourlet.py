"""The contourlet transform, with the frequency-domain pyramid of Lu and Do (2006).

The pyramid splits off one octave per scale. A critically sampled directional filter bank (a tree
of orthogonal two-channel banks) splits each octave into wedges. Each path through both is one
filter and one rectangular subsampling. The whole is a tight frame, so its adjoint inverts it.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ._bank import Bands, Bank, as_batch, by_scale

_Group = tuple[np.ndarray, tuple[int, int]]  # filters (count, H, W), and their sampling step


def contourlet_multiple(directions: Sequence[int]) -> int:
    """Give the number that the image's sides must divide by."""
    if not directions or any(count not in (4, 8, 16, 32) for count in directions):
        raise ValueError(f"directions={directions!r} must give 4, 8, 16 or 32 for each scale.")
    return max(count // 2 * 2**finer for finer, count in enumerate(reversed(directions)))


def _crossfade(side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give two smooth responses whose squares add to 1: one passes side >= 1, one side <= -1."""
    angle = np.pi / 4 * (1 + np.sin(np.pi / 2 * side.clip(-1, 1)))
    return np.sin(angle), np.sin(np.pi / 2 - angle)


def _split(parent: np.ndarray, side: np.ndarray, delay: np.ndarray) -> list[np.ndarray]:
    """An orthogonal two-channel bank, for a ``side`` that changes sign under its aliasing."""
    above, below = _crossfade(side / 0.3)
    return [np.sqrt(2) * parent * below, np.sqrt(2) * parent * above * np.exp(-1j * delay)]


def _wedges(cone: np.ndarray, along: np.ndarray, across: np.ndarray, count: int) -> np.ndarray:
    """Split the cone around one axis into wedges, by the slope across / along from -1 to 1."""
    wedges = _split(cone, np.sin(along) * np.sin(across), along + across)
    while (m := len(wedges)) < count:
        middles = 2 * np.arange(m) + 1 - m  # m times each wedge's middle slope
        wedges = [
            half
            for wedge, middle in zip(wedges, middles, strict=True)
            for half in _split(
                wedge, np.sin(along) * np.sin(m * across - middle * along), m * across
            )
        ]
    return np.stack(wedges)


def _filters(shape: tuple[int, ...], directions: tuple[int, ...]) -> list[list[_Group]]:
    u, v = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(side) for side in shape), indexing="ij")
    low, step = np.ones(shape), 1
    scales = []
    for count in reversed(directions):
        # Flat up to pi / 4 and zero from pi / 2, so that halving it aliases nothing.
        passed = _crossfade(3 - 8 * abs(u) / np.pi)[0] * _crossfade(3 - 8 * abs(v) / np.pi)[0]
        around_v, around_u = _split(low * np.sqrt(1 - passed**2), np.cos(v) - np.cos(u), u)
        n = count // 2
        scales.append(
            [
                (_wedges(around_v, v, u, n), (n * step, 2 * step)),
                (_wedges(around_u, u, v, n)[::-1], (2 * step, n * step)),
            ]
        )
        low, step, u, v = 2 * low * passed, 2 * step, 2 * u, 2 * v
    return [[(low[None], (step, step))], *reversed(scales)]


@functools.lru_cache(16)
def contourlet_bank(
    shape: tuple[int, ...], directions: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Bank:
    return [
        [Bands(*group, dtype, device, real=True) for group in s]
        for s in _filters(shape, directions)
    ]


def contourlet(
    images: Tensor | np.ndarray, *, directions: Sequence[int] = (4, 8)
) -> list[list[Tensor]]:
    """Transform images (..., H, W).

    Returns the real bands ``[[low-pass], [direction, ...], ...]``, from coarse to fine. Within a
    scale, the frequency's angle atan2(row, column) rises from -45 to 135 degrees, in equal steps
    of slope: the first half of the bands answer to near-vertical stripes.
    """
    x = as_batch(images, contourlet_multiple(directions))
    spectrum = torch.fft.rfft2(x)
    bank = contourlet_bank(tuple(x.shape[-2:]), tuple(directions), spectrum.dtype, x.device)
    return by_scale(bank, spectrum)


def inverse_contourlet(bands: Sequence[Sequence[Tensor]]) -> Tensor:
    """Rebuild the images from the result of ``contourlet``."""
    directions = tuple(len(scale) for scale in bands[1:])
    shape = tuple(side * 2 ** len(directions) for side in bands[0][0].shape[-2:])
    filters = [
        (f, step) for scale in _filters(shape, directions) for group, step in scale for f in group
    ]
    spectra = [torch.fft.fft2(band) for scale in bands for band in scale]
    terms = (
        spectrum.tile(step) * torch.from_numpy(np.conj(response)).to(spectrum)
        for spectrum, (response, step) in zip(spectra, filters, strict=True)
    )
    return torch.fft.ifft2(functools.reduce(torch.add, terms)).real
