"""Find blobs in thumbnails, and describe them in a way that turning and flipping do not change.

Positions are (x, y) from -1 to 1 across a thumbnail, as ``grid_sample`` takes them.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ._detail import SIDE, blur, detail

# A blob in an enlarged copy is found again at a later scale.
_SCALES = 1.2, 1.45, 1.75, 2.1
_BLOBS = 8  # per scale
_MARGIN = 16  # Blobs within this many pixels of the edge count less, as a crop may cut them off.
_RADIUS = 7  # of a described patch, in pixels at scale 1
_RINGS, _ANGLES, _HARMONICS = 5, 24, 5
_BLOCK = 64  # images


def find_keypoints(thumbnails: Tensor) -> tuple[Tensor, Tensor]:
    """Give the frames and the descriptors of the keypoints of uint8 thumbnails (n, SIDE, SIDE).

    A frame is the centre of a patch and the tips of its two axes: (n, keypoints, 3, 2).
    Descriptors are unit vectors, in half precision to save memory: (n, keypoints, length).
    """
    shape = len(thumbnails), len(_SCALES), _BLOBS
    frames = torch.empty(*shape, 3, 2)
    descriptors = torch.empty(*shape, 2 * _RINGS * _HARMONICS, dtype=torch.half)
    for start in range(0, len(thumbnails), _BLOCK):
        rows = slice(start, start + _BLOCK)
        for level, scale in enumerate(_SCALES):
            fine = detail(thumbnails[rows] / 255, scale)
            centres = _blob_centres(blur(fine, 1.1 * scale))
            radius = _RADIUS * scale * 2 / SIDE
            frames[rows, level], descriptors[rows, level] = _describe(fine, centres, radius)
    return frames.flatten(1, 2), descriptors.flatten(1, 2)


def _blob_centres(images: Tensor) -> Tensor:
    """Give the positions of the strongest blobs as complex numbers x + iy, (n, _BLOBS)."""
    # The determinant of the second derivatives is high on blobs, but not along the skull.
    xx, yy = images.diff(2, 2)[:, 1:-1], images.diff(2, 1)[:, :, 1:-1]
    slope = images[:, :, 2:] - images[:, :, :-2]
    xy = (slope[:, 2:] - slope[:, :-2]) / 4
    steps = torch.arange(SIDE)
    weight = (torch.minimum(steps, steps.flip(0)) / _MARGIN).clamp(max=1)
    strength = F.pad(xx * yy - xy * xy, (1, 1, 1, 1)) * (weight[:, None] * weight)

    around = strength[:, :-2].maximum(strength[:, 1:-1]).maximum(strength[:, 2:])
    around = around[:, :, :-2].maximum(around[:, :, 1:-1]).maximum(around[:, :, 2:])
    peaks, places = (around * (strength[:, 1:-1, 1:-1] == around)).flatten(1).topk(_BLOBS)
    x, y = places % (SIDE - 2) + 1, places // (SIDE - 2) + 1

    def offset(stride: int) -> Tensor:
        """The top of a parabola through a peak and its neighbours lies between the pixels."""
        before, after = (strength.flatten(1).gather(1, y * SIDE + x + s) for s in (-stride, stride))
        return ((after - before) / (4 * peaks - 2 * before - 2 * after + 1e-12)).clamp(-0.5, 0.5)

    return torch.complex(x + offset(1) + 0.5, y + offset(SIDE) + 0.5) * 2 / SIDE - (1 + 1j)


def _describe(images: Tensor, centres: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Give frames and descriptors from the Fourier series of rings around each centre."""
    circle = torch.exp(2j * torch.pi * torch.arange(_ANGLES) / _ANGLES)
    rings = torch.linspace(radius / _RINGS, radius, _RINGS)[:, None] * circle
    points = torch.view_as_real(centres[..., None] + rings.flatten())
    samples = F.grid_sample(images[:, None], points, align_corners=False)[:, 0]
    series = torch.fft.rfft(samples.unflatten(2, rings.shape))[..., :_HARMONICS]

    # Each patch is turned until its bright side points along the first axis.
    angle = -series[:, :, :-1, 1].sum(2).angle()
    series = series * torch.exp(1j * angle[..., None, None] * torch.arange(_HARMONICS))
    # A flip changes the sign of every imaginary part, so one of them settles the second axis.
    handedness = torch.where(series[:, :, :-1, 2].imag.sum(2) < 0, -1, 1)
    series.imag *= handedness[..., None, None]
    # The rings' means are much the same around every blob, so they count less.
    series[..., 0] *= 0.6

    axis = radius * torch.exp(1j * angle)
    frames = torch.stack([centres, centres + axis, centres + 1j * handedness * axis], 2)
    return torch.view_as_real(frames), F.normalize(torch.view_as_real(series).flatten(2), dim=2)
