"""``PatchMaps``: several layers' maps on one grid, to be pooled in a region."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..engine import ALGORITHMS, BatchFunction, Runtime
from ._maps import NetworkExtractor, layer_maps, to_half

_PATCH = 14  # One cell of a map has at least this many pixels a side.


class PatchMaps(NetworkExtractor):
    """The layers' maps with their channels side by side, as float16 (n, g, g, C)."""

    def identity(self) -> str:
        return f"patches {ALGORITHMS['patch maps']} {self.backbone.identity()} {self.layers}"

    def build(self, runtime: Runtime) -> BatchFunction:
        network = layer_maps(self.backbone, self.layers, runtime)

        def maps(images: Tensor) -> Tensor:
            layers = [layer for layer, _ in network(images)]
            if any(layer.ndim != 4 for layer in layers):
                raise ValueError("Pooling needs maps, but a layer gives a vector. Name others.")
            side = min(max(layer.shape[2] for layer in layers), self.size // _PATCH)
            return to_half(torch.cat([_on_grid(layer, side) for layer in layers], 3))

        return runtime.in_arithmetic(maps, self.probe)


def _on_grid(layer: Tensor, side: int) -> Tensor:
    """Average a map (n, C, h, w) to (n, side, side, C)."""
    fits = layer.shape[2:] == (side, side)
    return (layer if fits else F.adaptive_avg_pool2d(layer, side)).permute(0, 2, 3, 1)
