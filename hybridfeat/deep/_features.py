"""``DeepFeatures``: pooled activations of a frozen network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import torch
from cachetools import LRUCache, cached
from sklearn.utils._param_validation import StrOptions
from torch import Tensor, nn

from ..engine import ALGORITHMS, ANY_DEVICE, IMAGE_SIZE, BatchFunction, FrozenTransformer, Runtime
from ._backbone import Backbone
from ._maps import NetworkExtractor, layer_maps

BACKBONE_CONSTRAINTS: dict[str, Any] = {
    "backbone": [str, nn.Module],
    "weights": [str, os.PathLike],
    "layers": [str, list, tuple, None],
    "image_size": [IMAGE_SIZE, None],
    "random_state": [Integral, None],
}


def layer_names(layers: str | Sequence[str] | None) -> tuple[str, ...] | None:
    names = (layers,) if isinstance(layers, str) else None if layers is None else tuple(layers)
    if names is not None and not (0 < len(names) == len({n for n in names if isinstance(n, str)})):
        raise ValueError(f'layers={layers!r} must be distinct names, such as ["block4", "block5"].')
    return names


@dataclass(frozen=True)
class _Pooled(NetworkExtractor):
    pool: str
    devices = ANY_DEVICE

    def identity(self) -> str:
        version = ALGORITHMS["pooled maps"]
        return f"pooled {version} {self.backbone.identity()} {self.layers} {self.pool}"

    def reduce(self, maps: Tensor, token: Tensor | None) -> Tensor:
        if self.pool == "token":
            if token is None:
                raise ValueError('pool="token" needs a transformer with a class token. Use "avg".')
            return token
        if maps.ndim == 2 or self.pool == "flatten":
            return maps.flatten(1)
        return maps.mean((2, 3)) if self.pool == "avg" else maps.amax((2, 3))

    def build(self, runtime: Runtime) -> BatchFunction:
        maps = layer_maps(self.backbone, self.layers, runtime)

        def pooled(images: Tensor) -> Tensor:
            return torch.cat([self.reduce(*layer) for layer in maps(images)], 1)

        return runtime.in_arithmetic(pooled, self.probe)


@cached(LRUCache(32), key=_Pooled.identity)
def _column_names(pooled: _Pooled) -> list[str]:
    maps = layer_maps(pooled.backbone, pooled.layers, Runtime(torch.device("cpu")))
    blocks = [pooled.reduce(*layer) for layer in maps(torch.zeros(1, 1, pooled.size, pooled.size))]
    model = pooled.backbone.model
    name = model.partition(".")[0] if isinstance(model, str) else type(model).__name__.lower()
    return [
        f"{name}_{layer}_{channel}"
        for layer, block in zip(pooled.layers, blocks, strict=True)
        for channel in range(block.shape[1])
    ]


class DeepFeatures(FrozenTransformer):
    """Pooled activations of a frozen network.

    Parameters
    ----------
    backbone : str or torch.nn.Module
        "vgg19", "vgg16", "alexnet", "resnet50", "resnet101", "densenet121", "efficientnet_b0",
        "vit", "dinov2", any timm name, or a module that takes (n, 3, H, W).
    weights : "pretrained", "random" or path-like
        A path is a ``.safetensors`` or ``.pth`` file of this model.
    layers : str or list of str, optional
        Names of the network's modules, such as "layer3" or "blocks.8". VGG has "block1" to
        "block5", "fc6" and "fc7", and defaults to blocks 4 and 5 (1024 columns). AlexNet has
        three blocks and defaults to the last two. Others default to "output", their last map.
    pool : {"avg", "max", "token", "flatten"}
        How a map becomes a vector. "token" takes a transformer's class token.
    image_size : int, optional
        The side of the square that images are resized to: 224, unless the model fixes another.
    random_state : int
        Seeds ``weights="random"``. None is 0, since every call must see the same network.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    layers_ : tuple of str
        The layers that ``fit`` settled on.
    backbone_
        The network's full name, and the place and ``checksum`` of its weights at ``fit``.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> features = DeepFeatures("resnet18", weights="random", image_size=64)
    >>> features.fit_transform(make_phantoms(2, n_slices=1).images).shape
    (2, 512)
    """

    _algorithms = ("pooled maps",)
    _last_fitted = "layers_"
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FrozenTransformer._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "pool": [StrOptions({"avg", "max", "token", "flatten"})],
    }

    def __init__(
        self,
        backbone: str | nn.Module = "vgg19",
        *,
        weights: str | os.PathLike[str] = "pretrained",
        layers: str | Sequence[str] | None = None,
        pool: str = "avg",
        image_size: int | None = None,
        random_state: int | None = 0,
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
        self.backbone = backbone
        self.weights = weights
        self.layers = layers
        self.pool = pool
        self.image_size = image_size
        self.random_state = random_state

    def _described(self) -> _Pooled:
        backbone = Backbone.of(self)
        return _Pooled(backbone, layer_names(self.layers) or backbone.last_layers(), self.pool)

    def _resolve(self) -> None:
        described = self._described()
        self.backbone_, self.layers_ = described.backbone, described.layers

    def _extractor(self) -> _Pooled:
        if not self.__sklearn_is_fitted__():
            return self._described()
        return _Pooled(self.backbone_.verified(), self.layers_, self.pool)

    def _names(self) -> list[str]:
        return _column_names(self._extractor())
