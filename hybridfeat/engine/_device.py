"""Devices, arithmetic and threads. Every global setting that is changed here is restored."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ._blas import limit_blas
from ._cluster import worker_threads

BatchFunction = Callable[[Tensor], Tensor]

# Half of the error that precision="auto" allows on a GPU, to leave room for other images.
_HALF_TOLERANCE = 1e-3

_seed_lock = threading.RLock()


def resolve_device(device: str | torch.device) -> torch.device:
    """Give the device to use, without starting CUDA."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda"):
        raise ValueError(f'device={device!r} is not "auto", "cpu", "cuda" or "cuda:N".')
    if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(f'device={device!r}: torch sees no such GPU. Use device="cpu".')
    return chosen


@dataclass(frozen=True)
class Runtime:
    """How to compute: where, in which arithmetic, and whether through the CPU's fast paths."""

    device: torch.device
    arithmetic: str = "float32"  # This may also be "bfloat16", or "mixed" on a GPU.
    tuned: bool = False  # The fast paths round a little differently from plain torch.

    @classmethod
    def choose(cls, device: str | torch.device, precision: str) -> Self:
        """Turn an estimator's settings into a runtime."""
        chosen = resolve_device(device)
        if precision != "auto":
            return cls(chosen, precision)
        return cls(chosen, tuned=True) if chosen.type == "cpu" else cls(chosen, "mixed")

    def in_arithmetic(self, function: BatchFunction, probe: Callable[[], Tensor]) -> BatchFunction:
        """Run a network in this arithmetic. ``probe`` gives images on which to try float16."""
        if self.arithmetic == "mixed":
            return half_if_accurate(function, probe().to(self.device))
        return autocast(function, torch.bfloat16) if self.arithmetic == "bfloat16" else function

    def training_type(self) -> torch.dtype | None:
        """Give the narrow type in which networks train, if there is one."""
        if self.arithmetic == "mixed":
            is_modern = torch.cuda.get_device_capability(self.device) >= (8, 0)
            return torch.bfloat16 if is_modern else torch.float16
        return torch.bfloat16 if self.arithmetic == "bfloat16" else None


def draw_seed(random_state: int | None) -> int:
    """Give a seed for torch, without a draw from NumPy's global generator."""
    return int(np.random.RandomState(random_state).randint(2**30))


def count_workers(n_jobs: int | None) -> int:
    """None and -1 are a Dask worker's threads, or else torch's; -2 is one fewer."""
    cores = worker_threads() or torch.get_num_threads()
    return cores if n_jobs is None else n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@contextmanager
def computing(threads: int) -> Iterator[None]:
    """Set the libraries' thread counts and turn TF32 off. One thread at a time may be inside."""
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it hands
    # each batch's buffers back to the system, and page faults take up to a third of the time.
    np.empty(31 * 2**20, np.uint8)
    switches = torch.backends.cudnn.conv, torch.backends.cuda.matmul  # type: ignore[attr-defined]
    with limit_blas(threads):
        before = torch.get_num_threads(), [switch.fp32_precision for switch in switches]
        try:
            torch.set_num_threads(threads)
            for switch in switches:
                switch.fp32_precision = "ieee"
            yield
        finally:
            torch.set_num_threads(before[0])
            for switch, precision in zip(switches, before[1], strict=True):
                switch.fp32_precision = precision


def in_threads(
    work: Callable[[Any], None],
    items: Sequence[Any],
    workers: int,
    stop: threading.Event | None = None,
) -> None:
    """Do each item in one of several threads, which share ``workers`` cores between them.

    An error or Ctrl-C cancels the items not yet begun, and sets ``stop`` for those that run.
    """
    if len(items) <= 1 or workers == 1:
        with computing(workers):
            for item in items:
                work(item)
        return
    each = max(1, workers // len(items))
    with (
        computing(each),
        ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(each,)) as pool,
    ):
        try:
            list(pool.map(work, items))
        finally:
            if stop:
                stop.set()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's CPU generator, and that of a GPU if one is named, for the block alone."""
    gpus = [device] if device and device.type == "cuda" else []
    with _seed_lock, torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def autocast(function: BatchFunction, dtype: torch.dtype) -> BatchFunction:
    """Run a function's convolutions and matrix products in a narrower type."""

    def narrow(images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, dtype):
            return function(images)

    return narrow


def half_if_accurate(function: BatchFunction, probe: Tensor) -> BatchFunction:
    """Use float16 if it reproduces float32 on the probe images; redo any batch that overflows."""
    half = autocast(function, torch.float16)
    exact, rough = (f(probe).float().flatten(1) for f in (function, half))
    if not ((rough - exact).norm(dim=1) <= _HALF_TOLERANCE * exact.norm(dim=1)).all():
        return function

    def guarded(images: Tensor) -> Tensor:
        result = half(images)
        return result if result.isfinite().all() else function(images)

    return guarded
