"""Where a backbone's published weights are."""

import os

import torch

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
    place = config.hf_hub_id, "model.safetensors"
    known = try_to_load_from_cache(*place)
    return known if isinstance(known, str) else hf_hub_download(*place)


def _alexnet_file() -> str:
    from torchvision.models import AlexNet_Weights

    url = AlexNet_Weights.IMAGENET1K_V1.url
    path = os.path.join(torch.hub.get_dir(), "checkpoints", os.path.basename(url))
    if not os.path.exists(path):
        torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
    return path
