"""Features from neural networks."""

from ._cae import CAEFeatures
from ._features import DeepFeatures

__all__ = ["CAEFeatures", "DeepFeatures"]
