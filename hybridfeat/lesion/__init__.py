"""Attention, and deep and texture features pooled under it."""

from ._attention import Projection
from ._features import LesionFeatures
from ._scaling import Damping
from ._scan_map import Logistic, ScanMap
