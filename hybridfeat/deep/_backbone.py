"""A backbone's name and weights become a torch module."""

import copy
import os
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from cachetools import LRUCache, cached
from torch import nn

from ..engine import BatchFunction, seeded
from ..io import absolute, file_digest
from ._chain import load_chain
from ._digest import module_digest, tensors_digest
from ._dinov2 import DINOV2, read_dinov2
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
    "dinov2": DINOV2,
}
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# What timm knows of the default backbones is repeated here, so that they need not import it.
_OWN_CONFIGS: dict[str, dict[str, Any]] = {
    "alexnet": {},
    ALIASES["vgg16"]: {},
    ALIASES["vgg19"]: {},
    DINOV2: {"fixed_input_size": True},
}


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
        if self.model == DINOV2:  # This is what the rule below gives, without loading timm.
            return "blocks.5", "blocks.8"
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

    def load(self, layers: tuple[str, ...] = ()) -> nn.Module:
        """Give a frozen copy of the network.

        Given the ``layers`` whose outputs are wanted, it may lack what they do not need. A chain
        has its dense layers only if they are among them.
        """
        if isinstance(self.model, nn.Module):
            network = copy.deepcopy(self.model).float().cpu()
        else:
            try:
                with seeded(self.seed):
                    network = self._named(self.model, layers)
            except Exception as error:
                if self.weights is None:
                    raise
                raise weights_error(
                    self.model, f"{self.file} does not hold them ({error!r})"
                ) from error
        return network.eval().requires_grad_(False)

    def _named(self, name: str, layers: tuple[str, ...]) -> nn.Module:
        file = self.file
        if self.is_chain:
            return load_chain(name, file, dense=any(layer.startswith("fc") for layer in layers))
        if name == DINOV2 and file and (network := read_dinov2(file, self.size, layers)):
            return network
        import timm

        return timm.create_model(
            name,
            pretrained=file is not None,
            pretrained_cfg_overlay={"file": file, "custom_load": False},
            num_classes=0,
            **({"img_size": self.size} if _config(name).get("fixed_input_size") else {}),
        )


@cached(LRUCache(32), key=Backbone.identity)
def _stages(backbone: Backbone) -> list[dict[str, Any]]:
    """Give timm's description of a network's stages. Their shape needs no weights."""
    network = backbone.model
    if isinstance(network, str):
        network = replace(backbone, weights=None).load()
    return list(getattr(network, "feature_info", ()))


def _config(name: str) -> dict[str, Any]:
    if name in _OWN_CONFIGS:
        return _OWN_CONFIGS[name]
    import timm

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
