"""Filter banks in the frequency domain, which curvelets and contourlets both are."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor


def as_batch(images: Tensor | np.ndarray, multiple: int = 1) -> Tensor:
    """Give images (..., H, W) as a float tensor, if their sides divide by ``multiple``."""
    x = images if isinstance(images, Tensor) else torch.from_numpy(_native(np.asarray(images)))
    if x.ndim < 2:
        raise ValueError(f"images must have the shape (..., H, W), got {tuple(x.shape)}.")
    check_sides(x.shape[-2:], multiple)
    return x if x.dtype == torch.float64 else x.float()


def _native(array: np.ndarray) -> np.ndarray:
    return np.array(array, np.result_type(array.dtype, np.float32), order="C")


def check_sides(shape: Sequence[int], multiple: int) -> None:
    if any(side % multiple for side in shape):
        raise ValueError(
            f"The image size {' x '.join(map(str, shape))} must be a multiple of {multiple} for "
            "these scales and directions."
        )


def _in_half_spectrum(flat: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Find frequencies of a whole spectrum in that of ``rfft2``. Say which are there mirrored."""
    row, column = np.divmod(flat, width)
    is_mirrored = column > width // 2
    sign = np.where(is_mirrored, -1, 1)
    return sign * row % height * (width // 2 + 1) + sign * column % width, is_mirrored


class Bands:
    """Filters that share a sampling step: each is multiplied with a spectrum, then subsampled.

    Subsampling adds up the frequencies that alias onto one another. A filter is zero at most of
    them, so only the others are stored. ``real`` says that the filters give real bands.

    The spectrum is that of ``rfft2``. The half that it lacks is read from the mirrored frequencies,
    whose values are the conjugates.
    """

    def __init__(
        self,
        filters: np.ndarray,
        step: Sequence[int],
        dtype: torch.dtype,
        device: torch.device,
        *,
        real: bool,
    ) -> None:
        count, height, width = filters.shape
        self._real = real
        self._band = h, w = height // int(step[0]), width // int(step[1])
        aliases = (
            np.arange(height * width).reshape(-1, h, width // w, w).swapaxes(1, 2).reshape(-1, h, w)
        )
        aliases = aliases[..., : w // 2 + 1] if real else aliases
        gains = filters.reshape(count, -1)[:, aliases].swapaxes(0, 1) / (height * width)
        most = int((gains != 0).sum(0).max())
        kept = np.argsort(gains == 0, axis=0, kind="stable")[:most]
        frequencies = np.take_along_axis(aliases[:, None], kept, 0).reshape(most, -1)
        sources, is_mirrored = _in_half_spectrum(frequencies, height, width)
        gains = np.take_along_axis(gains, kept, 0).reshape(most, -1)
        self._folded = count, *aliases.shape[1:]
        self._sources = torch.as_tensor(sources.ravel(), device=device)
        self._is_mirrored = torch.as_tensor(is_mirrored.ravel(), device=device)
        self._gains = torch.as_tensor(gains, dtype=dtype, device=device)
        self._sparse = tuple(
            (np.uint32(sources[used]), np.uint32(used[1]), np.complex64(gains[used]))
            for used in (np.nonzero(gains * half) for half in (~is_mirrored, is_mirrored))
        )

    def analyse(self, spectrum: Tensor, compiled: bool = False) -> Tensor:
        """Give the bands (..., count, h, w) of a spectrum (..., H, W // 2 + 1)."""
        flat = spectrum.flatten(-2)
        if compiled:
            from ._kernels import fold

            folded = torch.from_numpy(fold(flat.numpy(), *self._sparse, self._gains.shape[1]))
        else:
            terms = flat.gather(-1, self._sources.expand(*flat.shape[:-1], -1))
            terms = torch.where(self._is_mirrored, terms.conj(), terms)
            folded = (terms.unflatten(-1, self._gains.shape) * self._gains).sum(-2)
        inverse = torch.fft.irfft2 if self._real else torch.fft.ifft2
        return inverse(folded.unflatten(-1, self._folded), self._band, norm="forward")


Bank = list[list[Bands]]  # by scale, from coarse to fine


def by_scale(bank: Bank, spectrum: Tensor) -> list[list[Tensor]]:
    return [[band for cone in s for band in cone.analyse(spectrum).unbind(-3)] for s in bank]
