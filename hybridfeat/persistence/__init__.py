"""Models in files."""

from ._file import load, read_model_info, save
