"""What identifies a user's torch module in the cache."""

import dis
import functools
import hashlib
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np
import torch
from torch import nn

_BOOKKEEPING = set(vars(nn.Module())) - {"_parameters", "_buffers", "_modules"}
_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "builtins")
_CONSTANT = (int, float, str, tuple, torch.Tensor, np.ndarray)


def module_digest(module: nn.Module) -> str:
    """Hash a module's tensors, attributes and hooks, its code, and what that code refers to."""
    return hashlib.sha256(_describe(module, ()).encode()).hexdigest()


def tensors_digest(module: nn.Module) -> str:
    """Hash a module's weights alone."""
    return hashlib.sha256(_describe(dict(module.state_dict()), ()).encode()).hexdigest()


def _is_library(thing: Any) -> bool:
    return (thing.__module__ or "").partition(".")[0] in _LIBRARIES


def _describe(value: Any, within: tuple[int, ...]) -> str:
    """Describe a value by its content, where ``repr`` would abridge it or give an address."""
    if id(value) in within:
        return "again"
    if isinstance(value, torch.Tensor):
        content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
        return f"{value.dtype}{tuple(value.shape)}{hashlib.sha256(content.data).hexdigest()}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if (parts := _parts(value)) is None:
        return repr(value)
    return f"({','.join(_describe(part, (*within, id(value))) for part in parts)})"


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, nn.Module):
        own = [kind for kind in type(value).__mro__ if not _is_library(kind)]
        return [
            repr(type(value)),
            [
                method
                for kind in own
                for method in vars(kind).values()
                if isinstance(method, FunctionType)
            ],
            {name: item for name, item in vars(value).items() if name not in _BOOKKEEPING},
            [*value._forward_pre_hooks.values(), *value._forward_hooks.values()],
        ]
    if isinstance(value, FunctionType):
        return (
            [value.__module__, value.__qualname__] if _is_library(value) else _function_parts(value)
        )
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, dict):
        return list(value.items())
    return list(value) if isinstance(value, list | tuple) else None


def _function_parts(function: FunctionType) -> list[Any]:
    """The code, with the constants and callables that it reads. What it writes is a mere record."""
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    outer = {name: function.__globals__.get(name) for name in code.co_names}
    outer |= {name: cell.cell_contents for name, cell in cells}
    written = {
        op.argval
        for op in dis.get_instructions(code)
        if op.opname in ("STORE_GLOBAL", "STORE_DEREF")
    }
    read = {
        k: v
        for k, v in outer.items()
        if k not in written and (callable(v) or isinstance(v, _CONSTANT))
    }
    return [code, function.__defaults__, read]
