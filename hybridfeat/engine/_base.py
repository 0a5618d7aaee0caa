"""The bases of the estimators that take images."""

import copy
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
from sklearn.utils.validation import check_is_fitted

from ..io import UNNAMED, Slice, as_slices
from ._cache import cache_place
from ._device import Runtime
from ._extract import extract
from ._inputs import as_trained, common_channels, common_plane, common_sequences, names_by_sequence
from ._job import Extractor, Job
from ._versions import ALGORITHMS

# These parameters say how to compute, and not what. They may change after a fit.
SETTINGS: dict[str, Any] = {
    "device": "auto",
    "precision": "auto",
    "batch_size": "auto",
    "cache": True,
    "n_jobs": None,
    "verbose": False,
}
COUNT: Any = Interval(Integral, 1, None, closed="left")
IMAGE_SIZE: Any = Interval(Integral, 32, 2048, closed="both")


class TakesImages(BaseEstimator):
    """An estimator whose ``X`` is images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


class ImageEstimator(TakesImages):
    """An estimator that computes on images, with the engine's settings as its parameters.

    A subclass begins ``fit`` with ``_start_fit(X)``, and any later call with ``_new_images(X)``.

    Attributes
    ----------
    sequences_ : tuple of str
        The sequences of the training images. One that was not known is called "image".
    plane_ : str or None
        Their plane, if all had the same known one.
    channels_ : tuple
        For each sequence, the channel of the files that it was read from, or None.
    algorithms_ : dict
        The version of each algorithm that the fit rests on.
    """

    _algorithms: ClassVar[tuple[str, ...]] = ()  # These are keys of ALGORITHMS.
    _last_fitted: ClassVar[str] = "algorithms_"  # With this attribute, a fit is complete.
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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, self._last_fitted)

    def _start_fit(self, X: Any) -> list[Slice]:
        """Check the parameters, record what the images are, and give them."""
        self._validate_params()
        slices = as_slices(X)
        self.__dict__.pop(self._last_fitted, None)
        self.sequences_ = common_sequences(slices)
        slices = [image.select(self.sequences_) if image.others else image for image in slices]
        self.plane_, self.channels_ = common_plane(slices), common_channels(slices)
        self.algorithms_ = {name: ALGORITHMS[name] for name in ("pixels", *self._algorithms)}
        self.remember_params()
        return slices

    def _new_images(self, X: Any) -> list[Slice]:
        """Check that the model is as it was fitted, and that ``X`` is like its training images."""
        check_is_fitted(self)
        self.check_unchanged()
        return [as_trained(s, self.sequences_, self.plane_, self.channels_) for s in as_slices(X)]

    def _model_params(self) -> dict[str, Any]:
        return {k: v for k, v in self.get_params(deep=False).items() if k not in SETTINGS}

    def remember_params(self) -> None:
        """Take the present parameters as those of the fit."""
        self._fitted_params = {
            name: copy.copy(value) if isinstance(value, list | dict | np.ndarray) else value
            for name, value in self._model_params().items()
        }

    def check_unchanged(self) -> None:
        """Refuse to go on if a parameter or an algorithm is not what it was at the fit."""
        for name, value in self._model_params().items():
            if not (value is (fitted := self._fitted_params[name]) or _equal(value, fitted)):
                raise ValueError(
                    f"The parameter {name} of this {type(self).__name__} was changed after fit. "
                    "Fit it again, or set the parameter back."
                )
        for name, version in self.algorithms_.items():
            if version != ALGORITHMS.get(name):
                raise ValueError(
                    f'The model was fitted with version {version} of the algorithm "{name}", which '
                    "this hybridfeat does not have. Install the version that fitted it."
                )

    def _chosen_settings(self) -> dict[str, Any]:
        """Give the settings that are not at their defaults."""
        return {k: getattr(self, k) for k in SETTINGS if getattr(self, k) != SETTINGS[k]}

    def _runtime(self) -> Runtime:
        return Runtime.choose(self.device, self.precision)

    def _job(self, extractor: Extractor) -> Job:
        runtime = Runtime.choose(self.device, self.precision, extractor.devices)
        size = self.batch_size
        size = extractor.batch_size(runtime.device) if size == "auto" else int(size)
        return Job(extractor, runtime, size, cache_place(self.cache))

    def _extract(self, slices: Sequence[Slice], jobs: Sequence[Job]) -> list[np.ndarray]:
        return extract(slices, jobs, n_jobs=self.n_jobs, verbose=bool(self.verbose))


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return first == second


class ImageTransformer(TransformerMixin, ImageEstimator):
    """An estimator that turns images into float32 columns."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class FrozenTransformer(ImageTransformer, ABC):
    """An image transformer that learns nothing. A subclass names its extractor and columns.

    It works without ``fit``. After one, it holds new images to the sequences and plane it saw.
    """

    @abstractmethod
    def _extractor(self) -> Extractor: ...

    @abstractmethod
    def _names(self) -> list[str]: ...

    def job(self) -> Job:
        """Give what the engine runs for this transformer."""
        self._validate_params()
        if self.__sklearn_is_fitted__():
            self.check_unchanged()
        return self._job(self._extractor())

    def _resolve(self) -> None:
        """Settle at ``fit`` whatever the parameters leave open."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the parameters, and record which sequences and plane ``X`` has."""
        self._start_fit(X)
        self._resolve()
        self.job()
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Give the features (n, columns) as float32, with each sequence's columns in turn."""
        slices = self._new_images(X) if self.__sklearn_is_fitted__() else as_slices(X)
        return self._extract(slices, [self.job()])[0]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names of the columns. After a fit on several sequences, each has its prefix."""
        self._validate_params()
        sequences = getattr(self, "sequences_", (UNNAMED,))
        return np.array(names_by_sequence(self._names(), sequences), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
