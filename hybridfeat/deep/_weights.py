"""Where a backbone's published weights are, and how to build layers that wait for them."""

import os
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# These commits of the hub hold the weights with which the manual's figures were measured.
_REVISIONS = {
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/densenet121.tv_in1k": "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}
# These need no look-up in timm, which is slow to import.
_ON_THE_HUB = {*(place.removeprefix("timm/") for place in _REVISIONS), "vgg19.tv_in1k"}
_FILE = "model.safetensors"

_found: dict[str, str] = {}


def weights_error(name: str, cause: object) -> OSError:
    reason = " ".join(str(cause).split())[:200].rstrip(".")
    return OSError(
        f"Cannot get the weights of {name}: {reason}. Connect to the internet, pass a local file "
        "of this model as weights (--weights), or choose another backbone."
    )


def pretrained_file(name: str) -> str:
    """Give the file of a model's published weights, which is downloaded at first use."""
    if not os.path.exists(_found.get(name, "")):
        try:
            _found[name] = _alexnet_file() if name == "alexnet" else _hub_file(name)
        except Exception as error:  # the HTTP clients have errors of their own
            raise weights_error(name, error.__cause__ or error) from error
    return _found[name]


def _hub_file(name: str) -> str:
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_CACHE

    if revision := _REVISIONS.get(f"timm/{name}"):
        # The hub documents this layout of its cache. Asking its client would import an HTTP stack.
        snapshot = f"models--timm--{name}", "snapshots", revision, _FILE
        if os.path.isfile(path := os.path.join(HF_HUB_CACHE, *snapshot)):
            return path
    repository = f"timm/{name}" if name in _ON_THE_HUB else _repository(name)
    revision = _REVISIONS.get(repository)
    known = hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(known, str):
        return known
    return hub.hf_hub_download(repository, _FILE, revision=revision)


def _repository(name: str) -> str:
    import timm

    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise LookupError("timm lists no published weights for it")
    return config.hf_hub_id


def _alexnet_file() -> str:
    from torchvision.models import AlexNet_Weights

    url = AlexNet_Weights.IMAGENET1K_V1.url
    path = os.path.join(torch.hub.get_dir(), "checkpoints", os.path.basename(url))
    if not os.path.exists(path):
        torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return path


class SkipRandomWeights(TorchFunctionMode):
    """Within this block, new layers draw no random weights. Whoever builds them must fill them.

    torch's "meta" device does the same, but its first use imports SymPy, which takes longer.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (torch.nn.init.kaiming_uniform_, torch.nn.init.uniform_):
            return args[0] if args else (kwargs or {})["tensor"]
        return func(*args, **(kwargs or {}))
