"""Blocks of features become one vector."""

from ._hybrid import HybridFeatures
from ._serial import SerialFusion

__all__ = ["HybridFeatures", "SerialFusion"]
