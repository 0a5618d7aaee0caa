"""Which device to use, and what it can do."""

import re
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

CPU = torch.device("cpu")


def resolve_device(device: str | torch.device) -> torch.device:
    """Give the device that a ``device`` parameter names. "auto" is a usable CUDA GPU or the CPU."""
    if device == "auto":
        if not torch.cuda.is_available():
            return CPU
        if problem := _missing_kernels(torch.device("cuda")):
            warnings.warn(f"Using the CPU. {problem}", stacklevel=1)
            return CPU
        return torch.device("cuda")
    try:
        chosen = torch.device(device)
    except RuntimeError:
        chosen = None
    if chosen is None or chosen.type not in ("cpu", "cuda", "mps"):
        raise ValueError(f'device={device!r} is not "auto", "cpu", "cuda", "cuda:N" or "mps".')
    if chosen.type != "cpu" and (chosen.index or 0) >= _count(chosen.type):
        raise ValueError(f'device={device!r}: torch sees no such GPU. Use device="cpu".')
    if chosen.type == "cuda" and (problem := _missing_kernels(chosen)):
        raise ValueError(f"device={device!r}: {problem}")
    return chosen


def _count(kind: str) -> int:
    return torch.cuda.device_count() if kind == "cuda" else int(torch.backends.mps.is_available())


def _missing_kernels(gpu: torch.device) -> str | None:
    """Say why this build of torch cannot run on a CUDA GPU, if it cannot.

    Compiled code ("sm_80") runs on its own generation, from its own revision on. Intermediate code
    ("compute_80") runs on any later GPU too. AMD's builds list neither kind.
    """
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not builds:
        return None
    major, minor = torch.cuda.get_device_capability(gpu)
    for kind, number in builds:
        if int(number) <= 10 * major + minor and (kind == "compute" or int(number) // 10 == major):
            return None
    return (
        f"torch {torch.__version__} has no kernels for this GPU, whose compute capability is "
        f'{major}.{minor}. Install a build that has them (pytorch.org), or use device="cpu".'
    )


def adaptive_pool(pool: Callable[[Tensor, int], Tensor], maps: Tensor, side: int) -> Tensor:
    """Apply one of torch's adaptive poolings to maps (n, C, h, w), on any device.

    Where the cells are uneven, MPS refuses or errs in some versions of torch, so the CPU does it.
    """
    if maps.device.type == "mps" and any(length % side for length in maps.shape[-2:]):
        return pool(maps.cpu(), side).to(maps.device)
    return pool(maps, side)


class BatchLimit:
    """The most images that a computation has room for. It is halved when memory runs out."""

    def __init__(self) -> None:
        self.most = 2**31

    def run[T](self, attempt: Callable[[int], T], wanted: int) -> T:
        """Give ``attempt(size)``, for the largest size up to ``wanted`` that fits in memory."""
        while True:
            size = min(wanted, self.most)
            try:
                return attempt(size)
            except RuntimeError as error:
                # MPS has no class for this error, and says so in words.
                is_full = isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
                if size == 1 or not is_full:
                    raise
                self.most = size // 2
