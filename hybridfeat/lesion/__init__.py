"""Attention, and deep and texture features pooled under it."""

from ._features import LesionFeatures

__all__ = ["LesionFeatures"]
