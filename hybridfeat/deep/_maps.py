"""Run a backbone as far as its last wanted layer, and take the maps."""

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._engine.device import BatchFunction, autocast, compiles, half_if_accurate
from .._engine.job import Extractor, resize
from ..datasets import make_phantoms
from ._backbone import Backbone, Chain
from ._tune import tune_for_cpu

OUTPUT = "output"  # the layer name of a network's last map


class _Finished(Exception):
    """Ends a forward pass once every wanted map is taken."""


def last_layers(network: nn.Module) -> tuple[str, ...]:
    """Choose a chain's last two blocks, or any other network's last map."""
    return tuple(dict(network.named_children()))[-2:] if isinstance(network, Chain) else (OUTPUT,)


def as_map(output: Tensor) -> tuple[Tensor, Tensor | None]:
    """Give a layer's output with its channels first, and its class token if it has one."""
    if output.ndim == 3:  # tokens: some for the whole image, then a square of patches
        side = math.isqrt(output.shape[1])
        extra = output.shape[1] - side * side
        patches = output[:, extra:].unflatten(1, (side, side))
        return patches.permute(0, 3, 1, 2), output[:, 0] if extra else None
    if output.ndim == 4 and output.shape[1] == output.shape[2] != output.shape[3]:
        return output.permute(0, 3, 1, 2), None  # Swin keeps its channels last
    return output, None


def to_half(maps: Tensor) -> Tensor:
    """Round maps for storage. In float16 arithmetic, an overflow stays visible."""
    most = torch.finfo(torch.float16).max
    return maps if maps.dtype == torch.float16 else maps.float().clamp(-most, most).half()


def for_inference(
    backbone: Backbone,
    network: nn.Module,
    tapped: tuple[str, ...],
    device: torch.device,
    precision: str,
) -> nn.Module:
    """Ready a backbone's loaded network for a device, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    # A user's module may call its layers in any way, so it runs as it is.
    if compiles(device, precision) and isinstance(backbone.model, str):
        tune_for_cpu(network, tapped)
    return network.to(device)


class Taps:
    """A function from grey images to what ``reduce`` makes of each wanted layer's output.

    ``layers`` are names, or a function that chooses them in the loaded network.
    ``reduce`` gets a map (n, C, h, w) or a vector (n, C), and the class token if there is one.
    """

    def __init__(
        self,
        backbone: Backbone,
        layers: tuple[str, ...] | Callable[[nn.Module], tuple[str, ...]],
        reduce: Callable[[Tensor, Tensor | None], Tensor],
        device: torch.device,
        precision: str,
    ) -> None:
        network = backbone.load(
            dense=not callable(layers) and any(n.startswith("fc") for n in layers)
        )
        blocks = [name for name, _ in network.named_children()]
        self.layers = layers(network) if callable(layers) else layers
        known = {OUTPUT, *dict(network.named_modules())}
        if unknown := [name for name in self.layers if name not in known]:
            dense = ["fc6", "fc7"] if isinstance(network, Chain) else []
            raise ValueError(
                f"layers has {unknown[0]!r}, which this backbone lacks. Choose among "
                f"{', '.join(dict.fromkeys([*blocks, *dense, OUTPUT]))}, or their parts (a.b)."
            )
        self._network = for_inference(backbone, network, self.layers, device, precision)
        self._scale, self._reduce = backbone.scaler(device), reduce
        self._pass = threading.local()
        for name in set(self.layers) - {OUTPUT}:
            network.get_submodule(name).register_forward_hook(
                lambda _layer, _input, output, name=name: self._take(name, output)
            )

    def __call__(self, images: Tensor) -> list[Tensor]:
        x = self._scale(images)
        taken = self._pass.taken = {}
        with suppress(_Finished):
            self._take(OUTPUT, getattr(self._network, "forward_features", self._network)(x))
        if skipped := [name for name in self.layers if name not in taken]:
            raise ValueError(f"layers has {skipped[0]!r}, which the backbone never runs.")
        return [taken[name] for name in self.layers]

    def _take(self, name: str, output: Any) -> None:
        if not isinstance(output, Tensor) or not 2 <= output.ndim <= 4:
            raise ValueError(f"The layer {name!r} gives no map or vector. Name others in layers.")
        output, token = as_map(output)
        self._pass.taken[name] = self._reduce(output.float(), token)
        if self._pass.taken.keys() >= set(self.layers):
            raise _Finished


@dataclass(frozen=True)
class NetworkExtractor(Extractor):
    """The base of extractors that tap a backbone."""

    backbone: Backbone
    layers: tuple[str, ...] | None

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.backbone.size

    def batch_size(self, device: torch.device) -> int:
        return max(1, (4 if device.type == "cpu" else 128) * 224**2 // self.size**2)

    def at_precision(
        self, function: BatchFunction, device: torch.device, precision: str
    ) -> BatchFunction:
        if precision == "bfloat16":
            return autocast(function, torch.bfloat16)
        if precision == "auto" and device.type == "cuda":
            phantoms = make_phantoms(4, n_slices=1, random_state=0).images
            probe = torch.cat([resize(np.asarray(image), self.size) for image in phantoms])
            return half_if_accurate(function, probe.to(device))
        return function
