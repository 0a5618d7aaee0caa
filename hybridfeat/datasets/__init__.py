"""A folder layout or a manifest becomes a ``Dataset``."""

from ._dataset import Dataset
from ._load import load_dataset
from ._phantoms import make_phantoms

__all__ = ["Dataset", "load_dataset", "make_phantoms"]
