"""First-order, co-occurrence and local binary pattern statistics of a whole image."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor

from ..engine import ALGORITHMS, BatchFunction, Extractor, Runtime

_LEVELS = 32
_PERCENTILES = (10, 25, 50, 75, 90)
_DISTANCES = (1, 2, 4)
_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "ASM", "correlation", "entropy")
_CIRCLES = ((8, 1), (16, 2))  # points, radius

_FIRST_ORDER = ("mean", "std", "skewness", "kurtosis", "entropy", "uniformity")
COLUMNS = [
    *(f"firstorder_{name}" for name in (*_FIRST_ORDER, *(f"p{p}" for p in _PERCENTILES))),
    *(f"glcm_{name.lower()}_d{distance}" for name in _PROPERTIES for distance in _DISTANCES),
    *(f"lbp_r{radius}_{code}" for points, radius in _CIRCLES for code in range(points + 2)),
]


def _shares(codes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(codes.astype(int).ravel(), minlength=count) / codes.size


def _describe(image: np.ndarray) -> np.ndarray:
    from skimage.feature import graycomatrix, graycoprops, local_binary_pattern

    grey = np.rint(255 * image).clip(0, 255).astype(np.uint8)
    levels = grey // (256 // _LEVELS)
    mean, spread = image.mean(dtype=float), image.std(dtype=float)
    z, shares = (image - mean) / (spread or 1), _shares(levels, _LEVELS)
    square = z * z
    first = mean, spread, (square * z).mean(), (square**2).mean(), entropy(shares), shares @ shares
    pairs = graycomatrix(levels, _DISTANCES, np.arange(4) * np.pi / 4, _LEVELS, True, True)
    return np.concatenate(
        [
            first,
            np.percentile(image, _PERCENTILES),
            *(graycoprops(pairs, name).mean(1) for name in _PROPERTIES),
            *(_shares(local_binary_pattern(grey, p, r, "uniform"), p + 2) for p, r in _CIRCLES),
        ],
        dtype=np.float32,
    )


@dataclass(frozen=True)
class Radiomics(Extractor):
    """Computed by scikit-image, so on the CPU whatever the device."""

    size: int
    devices = ("cpu",)

    def identity(self) -> str:
        return f"radiomics {ALGORITHMS['radiomics']} {self.size}"

    def build(self, runtime: Runtime) -> BatchFunction:
        def run(images: Tensor) -> Tensor:
            return torch.from_numpy(np.stack([_describe(i) for i in images[:, 0].cpu().numpy()]))

        return run
