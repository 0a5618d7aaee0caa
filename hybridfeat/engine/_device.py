"""Arithmetic, threads and seeds. Every global setting that is changed here is restored."""

import os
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
from ._hardware import CPU, resolve_device

BatchFunction = Callable[[Tensor], Tensor]

# The relative error that float16 may have on the probe images. Pretrained networks show up to half
# of it, and ``benchmarks/precision.py`` measures what that does to predictions.
_HALF_TOLERANCE = 2e-2

_seed_lock = threading.RLock()
_helpers = threading.local()


@dataclass(frozen=True)
class Runtime:
    """How to compute: where, in which arithmetic, and whether through the CPU's fast paths."""

    device: torch.device
    arithmetic: str = "float32"  # This may also be "bfloat16", or "mixed" on a CUDA GPU.
    tuned: bool = False  # The fast paths round a little differently from plain torch.

    @classmethod
    def choose(
        cls, device: str | torch.device, precision: str, supported: Sequence[str] | None = None
    ) -> Self:
        """Turn settings into a runtime. The CPU stands in for a device that is not supported."""
        chosen = resolve_device(device)
        if supported is not None and chosen.type not in supported:
            chosen = CPU
        if precision != "auto":
            return cls(chosen, precision)
        return cls(chosen, "mixed" if chosen.type == "cuda" else "float32", chosen.type == "cpu")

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
    with limit_blas(threads), _cuda_float32("ieee"):
        before = torch.get_num_threads()
        try:
            torch.set_num_threads(threads)
            yield
        finally:
            torch.set_num_threads(before)


@contextmanager
def _cuda_float32(precision: str) -> Iterator[None]:
    """Have CUDA multiply float32 exactly ("ieee") or in the quicker "tf32", for the block."""
    backends: Any = torch.backends
    switches = backends.cudnn.conv, backends.cuda.matmul
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = precision
        yield
    finally:
        for switch, earlier in zip(switches, before, strict=True):
            switch.fp32_precision = earlier


def thread_pool(workers: int, threads_each: int) -> ThreadPoolExecutor:
    """Make a pool whose threads each give torch so many cores. Submit to it in ``computing``."""
    return ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads_each,))


def share_out(work: Callable[[range], None], count: int) -> None:
    """Share the numbers below ``count`` among as many threads as torch has, with one core each.

    This is for work of milliseconds, so the calling thread keeps its helpers for the next call.
    """
    threads = torch.get_num_threads()
    # A forked process inherits the pool, but not its threads.
    if getattr(_helpers, "made_for", None) != (wanted := (os.getpid(), threads)):
        _helpers.made_for, _helpers.pool = wanted, thread_pool(threads, 1)
    ends = sorted({count * part // threads for part in range(threads + 1)})
    list(_helpers.pool.map(work, map(range, ends[:-1], ends[1:], strict=True)))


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
    with computing(each), thread_pool(workers, each) as pool:
        try:
            list(pool.map(work, items))
        finally:
            if stop:
                stop.set()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's CPU generator, and that of a GPU if one is named, for the block alone."""
    kind = device.type if device and device.type != "cpu" else None
    gpus = [device] if kind else []
    with _seed_lock, torch.random.fork_rng(gpus, device_type=kind or "cuda"):
        torch.default_generator.manual_seed(seed)
        if kind == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif kind == "mps":
            torch.mps.manual_seed(seed)
        yield


def autocast(function: BatchFunction, dtype: torch.dtype) -> BatchFunction:
    """Run a function's convolutions and matrix products in a narrower type."""

    def narrow(images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, dtype):
            return function(images)

    return narrow


def half_if_accurate(function: BatchFunction, probe: Tensor) -> BatchFunction:
    """Use float16 if it is close to float32 on the probe images, and TF32 if it is not.

    TF32 has the range of float32, so it also redoes any image that overflows in float16.
    """
    half = autocast(function, torch.float16)

    def tf32(images: Tensor) -> Tensor:
        with _cuda_float32("tf32"):
            return function(images)

    exact, rough = function(probe), half(probe)
    error = (rough.float() - exact.float()).flatten(1).norm(dim=1)
    if not (error <= _HALF_TOLERANCE * exact.float().flatten(1).norm(dim=1)).all():
        return tf32

    def guarded(images: Tensor) -> Tensor:
        result = half(images).to(exact.dtype)
        if (overflowed := ~result.isfinite().flatten(1).all(1)).any():
            result[overflowed] = tf32(images[overflowed])
        return result

    return guarded
