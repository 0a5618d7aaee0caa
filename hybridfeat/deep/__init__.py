"""Features from neural networks."""

from ._features import DeepFeatures

__all__ = ["DeepFeatures"]
