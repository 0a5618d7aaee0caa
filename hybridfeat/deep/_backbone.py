"""A backbone's name and weights become a torch module."""

import copy
import os
import re
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from cachetools import LRUCache, cached
from torch import nn

from ..engine import BatchFunction, seeded
from ..io import absolute, file_digest
from ._digest import module_digest, tensors_digest
from ._truncate import OUTPUT
from ._weights import pretrained_file, weights_error

ALIASES = {
    "vgg19": "vgg19.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.a1h_in1k",
    "densenet121": "densenet121.tv_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "vit": "vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "dinov2": "vit_small_patch14_dinov2.lvd142m",
}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_TIMM_DENSE = {"classifier.0": "pre_logits.fc1", "classifier.3": "pre_logits.fc2"}


class Chain(nn.Sequential):
    """VGG or AlexNet as ``block1``, ``block2``, ..., ``fc6``, ``fc7``. A block ends in pooling."""


@dataclass(frozen=True)
class Backbone:
    """A network that is not yet loaded, tied to the weights that it had when it was found."""

    model: str | nn.Module  # This is timm's name, "alexnet", or the user's module.
    weights: str | None  # This is "pretrained" or a file; None for random weights and a module.
    seed: int
    size: int
    checksum: str | None = None  # This is the SHA-256 of the weights, unless they are random.

    @classmethod
    def find(cls, backbone: str | nn.Module, weights: Any, seed: int, size: int | None) -> Self:
        """Check an estimator's parameters, and fetch the weights if need be."""
        if isinstance(backbone, nn.Module):
            if weights != "pretrained":
                raise ValueError(
                    f"weights={weights!r} cannot apply to a module: load them into it."
                )
            return cls(backbone, None, 0, size or 224, tensors_digest(backbone))
        name = ALIASES.get(backbone, backbone)
        config = _config(name)
        fixed = config.get("fixed_input_size") and "dinov2" not in name
        size = size or (config["input_size"][-1] if fixed else 224)
        if weights == "random":
            return cls(name, None, seed, size)
        if weights != "pretrained" and not os.path.isfile(absolute(weights)):
            raise FileNotFoundError(
                f'weights={os.fspath(weights)!r} for {name} is not "pretrained", "random" '
                "or an existing file."
            )
        found = cls(name, weights if weights == "pretrained" else absolute(weights), 0, size)
        return replace(found, checksum=file_digest(str(found.file)))

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """Find the backbone that an estimator's parameters describe."""
        e = estimator
        return cls.find(e.backbone, e.weights, e.random_state or 0, e.image_size)

    def verified(self) -> Self:
        """Give this backbone, or raise ``OSError`` if its weights are not what they were."""
        if isinstance(self.model, nn.Module):
            if tensors_digest(self.model) != self.checksum:
                raise ValueError("The backbone's weights were changed after fit. Fit again.")
        elif file := self.file:
            mend = (
                f"Put back the file whose SHA-256 begins {str(self.checksum)[:12]}, or give it "
                "to load as weights (--weights)."
            )
            if not os.path.isfile(file):
                raise FileNotFoundError(f"The {self.model} weights {file} are missing. {mend}")
            if file_digest(file) != self.checksum:
                raise OSError(
                    f"{file} is not the {self.model} weights that the model was fitted with. {mend}"
                )
        return self

    @property
    def file(self) -> str | None:
        """The file of the weights. Each machine of a cluster has its own of published ones."""
        return pretrained_file(str(self.model)) if self.weights == "pretrained" else self.weights

    @property
    def is_chain(self) -> bool:
        return isinstance(self.model, str) and bool(re.match(r"alexnet|vgg\d\d", self.model))

    def identity(self) -> str:
        """Give text that differs whenever the network's results can."""
        if isinstance(self.model, nn.Module):
            return f"{module_digest(self.model)} {self.size}"
        weights = self.checksum or f"{self.seed} {torch.__version__}"
        return f"{self.model} {weights} {self.size}"

    def last_layers(self) -> tuple[str, ...]:
        """Choose a chain's last two blocks, or any other network's last map."""
        if not self.is_chain:
            return (OUTPUT,)
        return ("block2", "block3") if self.model == "alexnet" else ("block4", "block5")

    def middle_layers(self) -> tuple[str, ...]:
        """Choose the layers that locate best: later ones describe objects, and lose the place."""
        stages = [] if self.is_chain else _stages(self)
        if len(stages) < 4:
            return self.last_layers()
        if stages[0]["reduction"] == stages[-1]["reduction"]:  # This is a transformer.
            return tuple(stages[len(stages) * quarters // 4 - 1]["module"] for quarters in (2, 3))
        return tuple(stage["module"] for stage in stages[-3:-1])

    def scaler(self, device: torch.device) -> BatchFunction:
        """Give the function that turns grey images into the three channels the network expects."""
        own = (
            _config(self.model)
            if isinstance(self.model, str)
            else getattr(self.model, "pretrained_cfg", {})
        )
        mean, std = (
            torch.tensor((_IMAGENET | own)[k], device=device).view(-1, 1, 1)
            for k in ("mean", "std")
        )
        return lambda images: ((images - mean) / std).contiguous(memory_format=torch.channels_last)

    def load(self, *, dense: bool = False) -> nn.Module:
        """Give a frozen copy of the network. ``dense`` adds a chain's fc6 and fc7."""
        if isinstance(self.model, nn.Module):
            network = copy.deepcopy(self.model).float().cpu()
        else:
            try:
                with seeded(self.seed):
                    network = (
                        self._chain(self.model, dense) if self.is_chain else self._timm(self.model)
                    )
            except Exception as error:
                if self.weights is None:
                    raise
                raise weights_error(
                    self.model, f"{self.file} does not hold them ({error!r})"
                ) from error
        return network.eval().requires_grad_(False)

    def _timm(self, name: str) -> nn.Module:
        import timm

        return timm.create_model(
            name,
            pretrained=self.file is not None,
            pretrained_cfg_overlay={"file": self.file, "custom_load": False},
            num_classes=0,
            **({"img_size": self.size} if _config(name).get("fixed_input_size") else {}),
        )

    def _chain(self, name: str, dense: bool) -> Chain:
        """Build only what is used: the dense layers hold six sevenths of VGG's weights."""
        import torchvision

        with torch.device("meta"):
            model = torchvision.models.get_model(name.partition(".")[0])
        model.classifier = model.classifier[: -1 if dense else 0]
        model.to_empty(device="cpu")
        if self.file:
            _fill(model, self.file)
        else:
            _randomise(model)
        parts: OrderedDict[str, nn.Module] = OrderedDict()
        block = []
        for layer in model.features:
            block.append(layer)
            if isinstance(layer, nn.MaxPool2d):
                parts[f"block{len(parts) + 1}"], block = nn.Sequential(*block), []
        if dense:
            fc6, fc7 = (layer for layer in model.classifier if isinstance(layer, nn.Linear))
            parts["fc6"] = nn.Sequential(model.avgpool, nn.Flatten(), fc6, nn.ReLU())
            parts["fc7"] = nn.Sequential(fc7, nn.ReLU())
        return Chain(parts)


@cached(LRUCache(32), key=Backbone.identity)
def _stages(backbone: Backbone) -> list[dict[str, Any]]:
    """Give timm's description of a network's stages. Their shape needs no weights."""
    network = backbone.model
    if isinstance(network, str):
        network = replace(backbone, weights=None).load()
    return list(getattr(network, "feature_info", ()))


def _config(name: str) -> dict[str, Any]:
    import timm

    if name == "alexnet":
        return {}
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known model with an unknown tag
        config = None
    if config is None:
        raise ValueError(
            f"backbone={name!r} is not known. Choose {', '.join(ALIASES)}, alexnet, "
            "a name from timm.list_models(), or pass a torch module."
        )
    return vars(config)


def _fill(model: nn.Module, file: str) -> None:
    """Load a VGG or an AlexNet from a file of timm's or torchvision's."""
    import timm

    stored = timm.models.load_state_dict(file)
    wanted = model.state_dict()
    if extra := [key for key in stored if key.startswith("features.") and key not in wanted]:
        raise KeyError(f"it has the layer {extra[0]}")
    for key, tensor in wanted.items():
        layer, _, kind = key.rpartition(".")
        if key in stored or kind != "num_batches_tracked":
            value = stored[key if key in stored else f"{_TIMM_DENSE.get(layer, layer)}.{kind}"]
            tensor.copy_(value.view_as(tensor))


def _randomise(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.reset_parameters()
