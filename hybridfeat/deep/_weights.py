"""Where a backbone's weights are, and what identifies them."""

import hashlib
import os
from typing import Any

import torch
from torch import nn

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


def module_digest(module: nn.Module) -> str:
    """Hash a user's module: its tensors, its classes' code and its plain attributes."""
    digest = hashlib.sha256()
    for name, part in module.named_modules():
        kind = type(part)
        hooks = [*part._forward_hooks.values(), *part._forward_pre_hooks.values()]
        own = {} if kind.__module__.startswith("torch.") else vars(kind)
        methods = {key: value for key, value in own.items() if hasattr(value, "__code__")}
        plain = {k: v for k, v in vars(part).items() if k not in vars(_PLAIN)}
        facts = [name, kind.__module__, kind.__qualname__, part.forward, methods, hooks, plain]
        facts.append(
            dict(part.named_parameters(recurse=False)) | dict(part.named_buffers(recurse=False))
        )
        digest.update(_describe(facts).encode())
    return digest.hexdigest()


_PLAIN = nn.Module()


def _describe(value: Any) -> str:
    """Describe a value by its content, where ``repr`` would abridge it or give an address."""
    if isinstance(value, torch.Tensor):
        content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{hashlib.sha256(content.data).hexdigest()}"
    if hasattr(value, "tobytes"):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, dict):
        return _describe(list(value.items()))
    if isinstance(value, list | tuple):
        return f"({','.join(map(_describe, value))})"
    if hasattr(value, "co_code"):
        return _describe([value.co_code, value.co_consts, value.co_names])
    if hasattr(value, "__code__"):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        data = [v for v in captured if isinstance(v, int | float | str | torch.Tensor)]
        return _describe([value.__code__, value.__defaults__, data])
    return repr(value)
