"""DINOv2-small for inference, built straight from its file of weights.

It gives what timm's model gives, under the same names. It is here because importing timm takes
longer than all the rest of a prediction for one picture.
"""

import math
import re
from collections.abc import Sequence

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from ._truncate import OUTPUT
from ._weights import SkipRandomWeights

DINOV2 = "vit_small_patch14_dinov2.lvd142m"
_DEPTH, _WIDTH, _HEADS, _PATCH = 12, 384, 6, 14


class _Scale(nn.Module):
    """One learned factor for each channel."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.empty(_WIDTH))


class _Block(nn.Module):
    """One layer of the transformer, from tokens (n, count, 384) to tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(_WIDTH, 1e-6) for _ in range(2))
        self.ls1, self.ls2 = _Scale(), _Scale()
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(_WIDTH, 3 * _WIDTH), "proj": nn.Linear(_WIDTH, _WIDTH)}
        )
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(_WIDTH, 4 * _WIDTH), "fc2": nn.Linear(4 * _WIDTH, _WIDTH)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        heads = self.attn["qkv"](self.norm1(tokens)).unflatten(2, (3, _HEADS, -1))
        attended = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        mixed = self.attn["proj"](attended.transpose(1, 2).flatten(2))
        tokens = tokens.addcmul(mixed, self.ls1.gamma)
        hidden = F.gelu(self.mlp["fc1"](self.norm2(tokens)))
        return tokens.addcmul(self.mlp["fc2"](hidden), self.ls2.gamma)


class Dinov2(nn.Module):
    """The first ``depth`` blocks of the network, for square images of ``side`` patches a side."""

    def __init__(self, side: int, depth: int) -> None:
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, _WIDTH, _PATCH, _PATCH)})
        self.cls_token = nn.Parameter(torch.empty(1, 1, _WIDTH))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + side**2, _WIDTH))
        self.blocks = nn.Sequential(*(_Block() for _ in range(depth)))
        self.norm = nn.LayerNorm(_WIDTH, 1e-6)

    def embed(self, images: Tensor) -> Tensor:
        """Turn scaled images (n, 3, H, W) into tokens: the class token, then the patches by row."""
        patches = self.patch_embed["proj"](images).flatten(2).transpose(1, 2)
        return (
            torch.cat([self.cls_token.expand(images.shape[0], -1, -1), patches], 1) + self.pos_embed
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(self.blocks(self.embed(images)))


def _depth_for(layers: Sequence[str]) -> int | None:
    """Count the blocks that the layers need. Give None if one is not a whole block's output."""
    depths = {f"blocks.{number}": number + 1 for number in range(_DEPTH)} | {OUTPUT: _DEPTH}
    return max(map(depths.__getitem__, layers)) if layers and set(layers) <= set(depths) else None


def _resampled(positions: Tensor, side: int) -> Tensor:
    """Stretch the patches' position embeddings (1, 1 + count, C) to a grid of another side."""
    own_side = math.isqrt(positions.shape[1] - 1)
    if own_side == side:
        return positions
    grid = positions[:, 1:].unflatten(1, (own_side, own_side)).permute(0, 3, 1, 2)
    grid = F.interpolate(grid, (side, side), mode="bicubic", antialias=True)
    return torch.cat([positions[:, :1], grid.flatten(2).transpose(1, 2)], 1)


def read_dinov2(file: str, size: int, layers: Sequence[str]) -> Dinov2 | None:
    """Load as much of the network as the layers need, or give None if that takes timm."""
    if (depth := _depth_for(layers)) is None or not file.endswith(".safetensors"):
        return None
    with SkipRandomWeights():
        network = Dinov2(size // _PATCH, depth)
    names = list(network.state_dict())
    with safe_open(file, "pt") as stored:
        # Another layout of the file, or a variant such as the one with registers, has other names.
        if _kinds(stored.keys()) != _kinds(names):
            return None
        state = {name: stored.get_tensor(name).float() for name in names}
    state["pos_embed"] = _resampled(state["pos_embed"], size // _PATCH)
    network.load_state_dict(state)
    return network


def _kinds(names: Sequence[str]) -> set[str]:
    """Give the names of weights without the numbers of their blocks."""
    return {re.sub(r"^blocks\.\d+", "", name) for name in names}
