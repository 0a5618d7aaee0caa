"""A file or an array becomes pixels."""

from ._images import as_slices, is_images, object_array
from ._slice import Slice, read_image, read_volume

__all__ = ["Slice", "as_slices", "is_images", "object_array", "read_image", "read_volume"]
