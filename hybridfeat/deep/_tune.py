"""Rewrite a network, in place, so that it does the same work faster on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from . import _onednn
from ._chain import Chain
from ._trainable import TrainableWinograd

_WIDE = 256  # From this many channels on, Winograd's method also pays in training.


class _ImageByImage(nn.Sequential):
    """Layers whose maps fill the cache with a single image."""

    def forward(self, input: Tensor) -> Tensor:
        maps = [nn.Sequential.forward(self, image) for image in input.split(1)]
        return torch.cat(maps) if len(maps) > 1 else maps[0]


def _suits_winograd(layer: nn.Module) -> bool:
    """Tell whether a layer is a plain 3 x 3 convolution whose channels come in sets of 64."""
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.padding) == ((3, 3), (1, 1), (1, 1))
        and (layer.dilation, layer.groups, layer.padding_mode) == ((1, 1), 1, "zeros")
        and layer.in_channels % 64 == layer.out_channels % 64 == 0
    )


def _halves(layer: nn.Module | None) -> bool:
    """Tell whether a layer is a plain 2 x 2 max-pooling."""
    return (
        type(layer) is nn.MaxPool2d
        and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == (2, 2, 0, 1)
        and not layer.ceil_mode
    )


def _fuse(parent: nn.Module, name: str, followers: list[str]) -> None:
    """Replace a convolution by a quicker one, which does the work of its followers if it can."""
    conv, absorbed = getattr(parent, name), 0
    first, second, *_ = *(getattr(parent, follower) for follower in followers), None, None
    if type(first) is nn.BatchNorm2d:
        conv, absorbed = fuse_conv_bn_eval(conv, first), 1
    relu = type(first) is nn.ReLU
    if _suits_winograd(conv):
        from ._winograd import WinogradConv  # This imports numba, which is slow.

        pool = relu and _halves(second)
        conv, absorbed = WinogradConv(conv, relu=relu, pool=pool), absorbed + relu + pool
    elif _onednn.is_quicker() and conv.padding_mode == "zeros" and isinstance(conv.padding, tuple):
        conv.forward, absorbed = _onednn.convolution(conv, relu=relu), absorbed + relu
    setattr(parent, name, conv)
    for follower in followers[:absorbed]:
        setattr(parent, follower, nn.Identity())


def tune_for_cpu(network: nn.Module, tapped: tuple[str, ...]) -> None:
    """Fold batch norm, and use the quickest kernels. The ``tapped`` layers keep their outputs."""
    for prefix, parent in list(network.named_modules()):
        # Only in these is it certain that a layer's output feeds the next layer and nothing else.
        in_order = type(parent) is nn.Sequential or type(parent).__module__ == "timm.models.resnet"
        names = [name for name, _ in parent.named_children()]
        is_tapped = [f"{prefix}.{name}".lstrip(".") in tapped for name in names]
        for place, name in enumerate(names):
            if type(getattr(parent, name)) is nn.Conv2d:
                followers = (
                    names[place + 1 : place + 3] if in_order and not is_tapped[place] else []
                )
                _fuse(
                    parent,
                    name,
                    followers[:1] if any(is_tapped[place + 1 : place + 3]) else followers,
                )
    for layer in network.modules():
        if type(layer) is nn.Linear and _onednn.is_quicker():
            layer.forward = _onednn.linear(layer)  # type: ignore[assignment]
    if isinstance(network, Chain):
        for name, block in list(network.named_children())[:2]:
            if not any(path.startswith(f"{name}.") for path in tapped):
                setattr(network, name, _ImageByImage(*block.children()))


def tune_for_training(network: nn.Module) -> None:
    """Switch a CPU network's wide 3 x 3 convolutions to Winograd's method, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and _suits_winograd(layer) and layer.in_channels >= _WIDE:
            layer.__class__ = TrainableWinograd
            # The weights are stored as the transform reads them, which saves two copies a step.
            layer.weight.data = layer.weight.permute(2, 3, 1, 0).contiguous().permute(3, 2, 0, 1)
