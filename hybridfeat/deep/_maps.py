"""Run a backbone as far as its last wanted layer, and take the maps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ..datasets import make_phantoms
from ..engine import Extractor, Runtime, resize
from ._backbone import Backbone
from ._chain import Chain
from ._truncate import OUTPUT, truncate
from ._tune import tune_for_cpu

Map = tuple[Tensor, Tensor | None]  # This is a map (n, C, h, w) or a vector, and the class token.


def as_map(output: Tensor) -> Map:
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
    """Round maps for storage. An overflow of the arithmetic stays infinite, so that it is seen."""
    most = torch.finfo(torch.float16).max
    return maps.float().clamp(-most, most).where(maps.isfinite(), maps).half()


def for_inference(
    backbone: Backbone, network: nn.Module, tapped: tuple[str, ...], runtime: Runtime
) -> nn.Module:
    """Ready a backbone's loaded network for a device, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.to(memory_format=torch.channels_last)
    # A user's module may call its layers in any way, so it runs as it is.
    if runtime.tuned and isinstance(backbone.model, str):
        tune_for_cpu(network, tapped)
    return network.to(runtime.device)


def layer_maps(
    backbone: Backbone, layers: tuple[str, ...], runtime: Runtime
) -> Callable[[Tensor], list[Map]]:
    """Load a backbone, and give the function from grey images (n, 1, H, W) to its layers' maps."""
    network = backbone.load(layers)
    known = {OUTPUT, *dict(network.named_modules())}
    if unknown := [name for name in layers if name not in known]:
        blocks = [name for name, _ in network.named_children()]
        dense = ["fc6", "fc7"] if isinstance(network, Chain) else []
        raise ValueError(
            f"layers has {unknown[0]!r}, which this backbone lacks. Choose among "
            f"{', '.join(dict.fromkeys([*blocks, *dense, OUTPUT]))}, or their parts (a.b)."
        )
    front = truncate(for_inference(backbone, network, layers, runtime), layers)
    scale = backbone.scaler(runtime.device)

    def run(images: Tensor) -> list[Map]:
        outputs = front(scale(images))
        for name in layers:
            if not isinstance(output := outputs.get(name), Tensor) or not 2 <= output.ndim <= 4:
                raise ValueError(
                    f"The layer {name!r} gives no map or vector. Name others in layers."
                )
        return [as_map(outputs[name].float()) for name in layers]

    return run


@dataclass(frozen=True)
class NetworkExtractor(Extractor):
    """The base of extractors that take the maps of a backbone."""

    backbone: Backbone
    layers: tuple[str, ...]

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.backbone.size

    def batch_size(self, device: torch.device) -> int:
        return max(1, (4 if device.type == "cpu" else 128) * 224**2 // self.size**2)

    def probe(self) -> Tensor:
        """Give a few images on which to try a narrower arithmetic."""
        phantoms = make_phantoms(4, n_slices=1, random_state=0).images
        return torch.cat([resize(np.asarray(image), self.size) for image in phantoms])
