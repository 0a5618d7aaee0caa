"""Blocks of features become one vector."""

from ._hybrid import HybridFeatures, extract_blocks
from ._serial import SerialFusion
