"""The bases of the estimators that take images."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from ..io import Slice, as_slices
from .device import resolve_device
from .extract import extract
from .job import Extractor, Job

DEFAULTS: dict[str, Any] = {
    "device": "auto",
    "precision": "auto",
    "batch_size": "auto",
    "cache": True,
    "n_jobs": None,
    "verbose": False,
}
COUNT = Interval(Integral, 1, None, closed="left")
IMAGE_SIZE = Interval(Integral, 32, 2048, closed="both")


class TakesImages(BaseEstimator):
    """An estimator whose ``X`` is images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class ImageEstimator(TakesImages):
    """An estimator that computes on images, with the engine's settings as its parameters."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "device": [str, torch.device],
        "precision": [StrOptions({"auto", "float32", "bfloat16"})],
        "batch_size": [COUNT, StrOptions({"auto"})],
        "cache": ["boolean", str, os.PathLike],
        "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        *,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.device = device
        self.precision = precision
        self.batch_size = batch_size
        self.cache = cache
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _chosen_settings(self) -> dict[str, Any]:
        """The settings that are not at their defaults."""
        return {
            name: getattr(self, name) for name in DEFAULTS if getattr(self, name) != DEFAULTS[name]
        }

    def _job(self, extractor: Extractor) -> Job:
        device = resolve_device(self.device)
        size = extractor.batch_size(device) if self.batch_size == "auto" else int(self.batch_size)
        if isinstance(self.cache, str | os.PathLike):
            cache: bool | str = os.path.abspath(os.path.expanduser(self.cache))
        else:
            cache = bool(self.cache)
        return Job(extractor, device, self.precision, size, cache)

    def _extract(self, slices: Sequence[Slice], jobs: Sequence[Job]) -> list[np.ndarray]:
        return extract(slices, jobs, n_jobs=self.n_jobs, verbose=bool(self.verbose))


class ImageTransformer(TransformerMixin, ImageEstimator):
    """An estimator that turns images into float32 columns."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class FrozenTransformer(ImageTransformer, ABC):
    """An image transformer that learns nothing. A subclass names its extractors and columns."""

    @abstractmethod
    def _extractors(self) -> list[Extractor]: ...

    @abstractmethod
    def _names(self) -> list[str]: ...

    def _jobs(self) -> list[Job]:
        self._validate_params()
        return [self._job(extractor) for extractor in self._extractors()]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters and the form of ``X``. Nothing is learned."""
        as_slices(X)
        self._jobs()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the features of each image, as float32."""
        blocks = self._extract(as_slices(X), self._jobs())
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names of the columns."""
        self._validate_params()
        return np.array(self._names(), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
