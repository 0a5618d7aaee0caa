"""``HeadCrop``: a pipeline step that cuts each image to the head."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from ..io import Slice, as_slices, object_array
from ._base import TakesImages


def crop_to_head(slices: Iterable[Slice]) -> list[Slice]:
    """Give the same images, marked to be cut to the head's square when they are read."""
    return [replace(image, crop=True) for image in slices]


class HeadCrop(TransformerMixin, TakesImages):
    """Cut each image, and its mask, to the square around the head.

    It goes before an image estimator in a ``Pipeline``. It learns nothing and reads nothing: its
    output is one column of ``Slice``, which are cut when they are decoded.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the form of ``X``."""
        as_slices(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the cropped images, as an object array (n, 1)."""
        return object_array(crop_to_head(as_slices(X)))[:, None]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the name of the one column."""
        return np.array(["image"], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
