"""A walk over all objects within a model, which only saving and loading need."""

from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def rewrite(model: Any, convert: Callable[[Any], Any]) -> Any:
    """Put ``convert(x)`` in the place of each object ``x``, the inner ones first, in place."""
    done: dict[int, tuple[Any, Any]] = {}  # The originals are kept, so that their ids stay unique.

    def visit(thing: Any) -> Any:
        if id(thing) not in done:
            done[id(thing)] = thing, thing  # This ends a circle of references.
            done[id(thing)] = thing, convert(_with_members(thing, visit))
        return done[id(thing)][1]

    return visit(model)


def everything(model: Any) -> list[Any]:
    """List each object within a model, and last the model itself."""
    found: list[Any] = []

    def note(thing: Any) -> Any:
        found.append(thing)
        return thing

    rewrite(model, note)
    return found


def _with_members(thing: Any, visit: Callable[[Any], Any]) -> Any:
    if type(thing) is tuple:
        members = tuple(map(visit, thing))
        return thing if all(a is b for a, b in zip(members, thing, strict=True)) else members
    holder: Any = thing
    if isinstance(thing, list):
        keys: Any = range(len(thing))
    elif isinstance(thing, np.ndarray):
        holder = np.ma.getdata(thing)
        keys = np.ndindex(thing.shape) if thing.dtype == object else ()
    elif isinstance(thing, type | FunctionType | ModuleType):
        keys = ()
    else:
        holder = thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})
        keys = list(holder)
    for key in keys:
        if (new := visit(holder[key])) is not holder[key]:
            holder[key] = new
    return thing
