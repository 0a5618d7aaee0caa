"""Intensity in a region, its core, its rim and the margin around it, relative to the brain."""

import numpy as np

from ._anatomy import Anatomy

_ZONES = ("lesion", "core", "rim", "margin")
_PERCENTILES = (10, 50, 90)
_LEAST_SPREAD = 0.01  # This keeps the logarithm of an even region in range.
_STATISTICS = ("mean", "log_std", *(f"p{percent}" for percent in _PERCENTILES))

# These are each column's name and its family.
INTENSITY = {
    **{f"intensity_{zone}_{name}": zone for zone in _ZONES for name in _STATISTICS},
    "intensity_lesion_skewness": "lesion",
    "intensity_lesion_log_kurtosis": "lesion",
    "intensity_core_less_rim": "contrast",
    "intensity_rim_less_margin": "contrast",
}


def intensity(voxels: np.ndarray, anatomy: Anatomy) -> np.ndarray:
    """Give the columns of ``INTENSITY``. The brain's median is 0, and black is -1."""
    median, unit = anatomy.brain_scale(voxels)
    near = voxels[anatomy.box]
    values = {zone: (near[anatomy.zones[zone]].astype(float) - median) / unit for zone in _ZONES}
    mean = {zone: own.mean() for zone, own in values.items()}
    columns = []
    for zone, own in values.items():
        columns += [
            mean[zone],
            np.log(own.std() + _LEAST_SPREAD),
            *np.percentile(own, _PERCENTILES),
        ]
    standard = (values["lesion"] - mean["lesion"]) / max(values["lesion"].std(), 1e-6)
    square = standard * standard
    columns += [(square * standard).mean(), np.log(max(1, (square * square).mean()))]
    return np.array([*columns, mean["core"] - mean["rim"], mean["rim"] - mean["margin"]])
