"""Wavelet, curvelet and contourlet transforms, and their statistics as features."""

from ._contourlet import contourlet, inverse_contourlet
from ._curvelet import curvelet
from ._dwt import dwt
from ._families import ALL_FAMILIES, Texture
from ._features import (
    ContourletFeatures,
    CurveletFeatures,
    DWTFeatures,
    RadiomicFeatures,
    TextureFeatures,
)
