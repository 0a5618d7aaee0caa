"""VGG and AlexNet, as a chain of named blocks."""

from collections import OrderedDict

from safetensors.torch import load_file
from torch import Tensor, nn

from ._weights import SkipRandomWeights

# These are the convolutions in each block (Simonyan and Zisserman, 2015, table 1).
_VGG_DEPTHS = {
    "vgg11": (1, 1, 2, 2, 2),
    "vgg13": (2, 2, 2, 2, 2),
    "vgg16": (2, 2, 3, 3, 3),
    "vgg19": (2, 2, 4, 4, 4),
}
_VGG_WIDTHS = (64, 128, 256, 512, 512)
# A file of torchvision's or of timm's has one of these names for each dense layer.
_DENSE_NAMES = {
    "fc6": ("classifier.0", "pre_logits.fc1"),
    "fc7": ("classifier.3", "pre_logits.fc2"),
}
_ALEXNET_DENSE_NAMES = {"fc6": ("classifier.1",), "fc7": ("classifier.4",)}


class Chain(nn.Sequential):
    """VGG or AlexNet as ``block1``, ``block2``, ..., ``fc6``, ``fc7``. A block ends in pooling."""


def load_chain(name: str, file: str | None, *, dense: bool) -> Chain:
    """Build a network from a file of timm's or torchvision's, or with random weights.

    Only ``dense`` adds fc6 and fc7, since they hold six sevenths of VGG's weights.
    """
    is_alexnet = name == "alexnet"
    with SkipRandomWeights():
        features = _alexnet_features() if is_alexnet else _vgg_features(name.partition(".")[0])
        side, channels = (6, 256) if is_alexnet else (7, 512)
        if dense:
            fc6, fc7 = nn.Linear(channels * side**2, 4096), nn.Linear(4096, 4096)
    layers = {(f"features.{number}",): layer for number, layer in enumerate(features)}
    names = _ALEXNET_DENSE_NAMES if is_alexnet else _DENSE_NAMES
    _fill(layers | ({names["fc6"]: fc6, names["fc7"]: fc7} if dense else {}), file)

    parts: OrderedDict[str, nn.Module] = OrderedDict()
    block = []
    for layer in features:
        block.append(layer)
        if isinstance(layer, nn.MaxPool2d):
            parts[f"block{len(parts) + 1}"], block = nn.Sequential(*block), []
    if dense:
        parts["fc6"] = nn.Sequential(
            nn.AdaptiveAvgPool2d((side, side)), nn.Flatten(), fc6, nn.ReLU()
        )
        parts["fc7"] = nn.Sequential(fc7, nn.ReLU())
    return Chain(parts)


def _vgg_features(name: str) -> list[nn.Module]:
    layers: list[nn.Module] = []
    channels = 3
    for depth, width in zip(_VGG_DEPTHS[name.removesuffix("_bn")], _VGG_WIDTHS, strict=True):
        for _ in range(depth):
            norm = [nn.BatchNorm2d(width)] if name.endswith("_bn") else []
            layers += [nn.Conv2d(channels, width, 3, padding=1), *norm, nn.ReLU(True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    return layers


def _alexnet_features() -> list[nn.Module]:
    from torchvision.models import AlexNet

    return list(AlexNet().features)


def _read(file: str) -> dict[str, Tensor]:
    """Read a file of weights. timm is slow to import, so it is left for the unusual ones."""
    if file.endswith(".safetensors") and "features.0.weight" in (stored := load_file(file)):
        return stored
    import timm

    return timm.models.load_state_dict(file)


def _fill(layers: dict[tuple[str, ...], nn.Module], file: str | None) -> None:
    """Give each layer its weights: random ones, or those under one of its names in the file."""
    stored = _read(file) if file else {}
    for names, layer in layers.items():
        if not file:
            _randomise(layer)
            continue
        for kind, tensor in layer.state_dict().items():
            key = next((k for n in names if (k := f"{n}.{kind}") in stored), f"{names[0]}.{kind}")
            if key in stored or kind != "num_batches_tracked":
                tensor.copy_(stored.pop(key).view_as(tensor))
    if extra := [key for key in stored if key.startswith("features.")]:
        raise KeyError(f"it has the layer {extra[0]}")


def _randomise(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
