"""Numba forms of the two steps that take torch many passes over memory, for float32 on a CPU."""

import numba
import numpy as np

from ..engine import compiled_kernel

_kernel = compiled_kernel("contract", "reassoc")
_F = np.float32

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # These are the rows, columns and values.


@_kernel
def fold(spectra: np.ndarray, plain: Sparse, mirrored: Sparse, size: int) -> np.ndarray:
    """Give spectra @ plain + conj(spectra) @ mirrored, for two matrices with ``size`` columns."""
    folded = np.empty((len(spectra), size), np.complex64)
    for i in range(len(spectra)):
        spectrum, row = spectra[i], folded[i]
        row[:] = 0
        sources, targets, gains = plain
        for k in range(len(gains)):
            row[targets[k]] += spectrum[sources[k]] * gains[k]
        sources, targets, gains = mirrored
        for k in range(len(gains)):
            row[targets[k]] += spectrum[sources[k]].conjugate() * gains[k]
    return folded


@numba.njit(inline="always")
def _log(x: np.float32) -> np.float32:
    """The logarithm to float32's precision, in operations that LLVM can vectorise."""
    bits = _F(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)  # within sqrt(2) of 1
    s = (mantissa - _F(1)) / (mantissa + _F(1))
    series = _F(2) + s * s * (_F(2 / 3) + s * s * (_F(2 / 5) + s * s * _F(2 / 7)))
    return _F(exponent) * _F(np.log(2)) + s * series


@_kernel
def power_means(bands: np.ndarray, scale: np.float32) -> np.ndarray:
    """For q = 1 + scale |c|^2, give each row's means of sqrt(q), q, q log q and q^2."""
    means = np.empty((len(bands), 4), np.float32)
    for i in range(len(bands)):
        band = bands[i]
        root = plain = information = square = _F(0)
        for k in range(len(band)):
            c = band[k]
            q = _F(1) + scale * (c.real * c.real + c.imag * c.imag)
            root += np.sqrt(q)
            plain += q
            information += q * _log(q)
            square += q * q
        means[i] = root, plain, information, square
    return means / _F(bands.shape[1])
