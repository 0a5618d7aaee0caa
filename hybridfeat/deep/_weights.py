"""Where a backbone's published weights are."""

import os

import torch

# These commits of the hub hold the weights with which the manual's figures were measured.
_REVISIONS = {
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/densenet121.tv_in1k": "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
    "timm/efficientnet_b0.ra_in1k": "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}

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
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    config = timm.models.get_pretrained_cfg(name)
    if config is None or not config.hf_hub_id:
        raise LookupError("timm lists no published weights for it")
    place, revision = (config.hf_hub_id, "model.safetensors"), _REVISIONS.get(config.hf_hub_id)
    known = try_to_load_from_cache(*place, revision=revision)
    return known if isinstance(known, str) else hf_hub_download(*place, revision=revision)


def _alexnet_file() -> str:
    from torchvision.models import AlexNet_Weights

    url = AlexNet_Weights.IMAGENET1K_V1.url
    path = os.path.join(torch.hub.get_dir(), "checkpoints", os.path.basename(url))
    if not os.path.exists(path):
        torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return path
