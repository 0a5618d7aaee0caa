"""``HybridFeatures``: images to fused deep and texture columns."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.validation import check_is_fitted

from ..deep import DeepFeatures
from ..engine import SETTINGS, FrozenTransformer, ImageEstimator, ImageTransformer, extract
from ..folds import call_grouped, groups_or_patients
from ..io import Slice, object_array
from ..texture import TextureFeatures
from ._serial import SerialFusion, component_names

_PARTS = {"deep": DeepFeatures, "texture": TextureFeatures}
_PART = [HasMethods(["fit", "transform"]), StrOptions({"drop"}), None]


class HybridFeatures(ImageTransformer):
    """Deep and texture features, each sorted by PCA, concatenated: 1223 columns by default.

    Parameters
    ----------
    deep, texture : image transformer, "drop" or None
        None means ``DeepFeatures()`` and ``TextureFeatures()``. Their parameters can be set
        either way, as in ``set_params(deep__backbone="vgg16")``.
    n_components : pair of int, int or None
        The width of each block. Columns that the training data cannot fill are zero. With several
        sequences, a block's columns for all of them are reduced to this width together.
    weights : pair of float, optional
        The blocks' relative shares of the variance. By default each feature counts alike.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share. One that is set here holds for both parts.

    Attributes
    ----------
    transformers_ : dict
        The fitted parts, by name.
    fusion_ : SerialFusion
    n_components_ : tuple of int
        How many columns of each block are filled.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> features = HybridFeatures(DeepFeatures("resnet18", weights="random", image_size=64))
    >>> features.fit_transform(make_phantoms(4, n_slices=1).images).shape
    (4, 1223)
    """

    _last_fitted = "n_components_"
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ImageEstimator._parameter_constraints,
        "deep": _PART,
        "texture": _PART,
        "n_components": ["array-like", Integral, None],
        "weights": ["array-like", None],
    }

    def __init__(
        self,
        deep: Any = None,
        *,
        texture: Any = None,
        n_components: Sequence[int | None] | int | None = (1024, 199),
        weights: Sequence[float] | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.deep = deep
        self.texture = texture
        self.n_components = n_components
        self.weights = weights

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A part that is None becomes its default when one of its own is set."""
        for name, default in _PARTS.items():
            if params.get(name, getattr(self, name)) is None and any(
                key.startswith(f"{name}__") for key in params
            ):
                params[name] = default()
        for part in getattr(self, "transformers_", {}).values():
            if isinstance(part, ImageEstimator):  # a fitted model can move to another device
                part.set_params(**{name: params[name] for name in SETTINGS if name in params})
        return super().set_params(**params)

    def parts(self) -> dict[str, Any]:
        """Give unfitted copies of the parts that are not dropped, with the shared settings."""
        self._validate_params()
        parts = {
            name: default() if (part := getattr(self, name)) is None else clone(part)
            for name, default in _PARTS.items()
            if getattr(self, name) != "drop"
        }
        if not parts:
            raise ValueError('deep and texture are both "drop". Keep at least one.')
        for part in parts.values():
            if isinstance(part, ImageEstimator):
                part.set_params(**self._chosen_settings())
        return parts

    def inner_parts(self) -> list[Any]:
        """Give the fitted parts and their fusion."""
        return [*self.transformers_.values(), self.fusion_] if hasattr(self, "fusion_") else []

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit the parts and the fusion. Parts that split their data keep ``groups`` whole."""
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit, and give the training images' columns."""
        table = self._fit(X, y, groups)
        return np.asarray(self.fusion_.transform(table))

    def _fit(self, X: Any, y: Any, groups: Any) -> np.ndarray:
        slices, parts = self._start_fit(X), self.parts()
        groups = groups_or_patients(groups, slices)
        counts, weights = (self._for_kept(name, parts) for name in ("n_components", "weights"))
        blocks = extract_blocks(list(parts.values()), slices, training=(y, groups))
        table = np.hstack(blocks)
        fusion = SerialFusion(
            [block.shape[1] for block in blocks], n_components=counts, weights=weights
        )
        self.fusion_ = fusion.fit(table)
        self.transformers_, self.n_components_ = parts, fusion.n_components_
        return table

    def _for_kept(self, parameter: str, parts: dict[str, Any]) -> Any:
        if np.ndim(pair := getattr(self, parameter)) == 0:
            return pair
        if len(pair) != 2:
            raise ValueError(f"{parameter}={pair!r} must be a pair: for deep, then for texture.")
        return [value for name, value in zip(_PARTS, pair, strict=True) if name in parts]

    def transform(self, X: Any) -> np.ndarray:
        """Give the fused columns of each image."""
        return self.transform_and_describe(X)[0]

    def describe(self, X: Any) -> np.ndarray:
        """Give the parts' own columns, before scaling and PCA."""
        slices = self._new_images(X)
        return np.hstack(extract_blocks(list(self.transformers_.values()), slices))

    def transform_and_describe(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give what ``transform`` and ``describe`` give, from one extraction."""
        table = self.describe(X)
        return np.asarray(self.fusion_.transform(table)), table

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names ``deep_pc0``, ..., ``texture_pc0``, ..."""
        check_is_fitted(self)
        return component_names(list(self.transformers_), self.fusion_.widths_)


def extract_blocks(
    parts: Sequence[Any], slices: list[Slice], training: tuple[Any, Any] | None = None
) -> list[np.ndarray]:
    """Give each part's features. With ``training`` (labels, groups), the parts are fitted too.

    The parts that learn nothing share one pass, so that each image is decoded once.
    """
    images = object_array(slices)
    frozen = [part for part in parts if isinstance(part, FrozenTransformer)]
    for part in frozen if training else ():
        part.fit(images)
    n_jobs = next((part.n_jobs for part in frozen if part.n_jobs), None)
    verbose = any(part.verbose for part in frozen)
    tables = iter(extract(slices, [part.job() for part in frozen], n_jobs=n_jobs, verbose=verbose))
    blocks = []
    for part in parts:
        if isinstance(part, FrozenTransformer):
            block = next(tables)
        elif training is None:
            block = part.transform(images)
        else:
            block = call_grouped(part, "fit_transform", images, *training)
        blocks.append(np.asarray(block))
    return blocks
