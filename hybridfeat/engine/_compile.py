"""Numba kernels."""

from collections.abc import Callable
from typing import Any


def compiled_kernel(*fastmath: str) -> Callable[[Callable[..., Any]], Any]:
    """Give a decorator that compiles a function at its first call, and stores it if it can."""
    import numba

    options = {"nogil": True, "fastmath": set(fastmath), "error_model": "numpy"}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # Neither the package's folder nor the home is writable.
            return numba.njit(**options)(function)

    return decorate
