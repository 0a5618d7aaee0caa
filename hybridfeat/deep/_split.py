"""Cut any backbone in two: a frozen front, and the last blocks, which train."""

import copy
import itertools
import threading
from dataclasses import dataclass
from typing import Any

import torch
from cachetools import LRUCache, cached
from torch import Tensor, nn

from ..engine import ALGORITHMS, ANY_DEVICE, BatchFunction, Runtime
from ._backbone import Backbone
from ._maps import NetworkExtractor, as_map, for_inference, to_half
from ._truncate import Whole, truncate


@dataclass
class _Call:
    """One run of one module. ``first`` and ``last`` number the calls that it spans."""

    name: str
    module: nn.Module
    input: Any
    first: int
    last: int = 0
    output: Any = None

    def gives_map(self) -> bool:
        pools = "Adaptive" in type(self.module).__name__
        return isinstance(self.output, Tensor) and self.output.ndim in (3, 4) and not pools

    def has_weights(self) -> bool:
        return any(weight.ndim > 1 for weight in self.module.parameters())


def _record(network: nn.Module, probe: Tensor) -> tuple[list[_Call], Any]:
    calls: list[_Call] = []
    running: list[_Call] = []
    names = {module: name for name, module in network.named_modules() if name}

    def kept(value: Any) -> Any:  # a later layer may work in place
        return value.clone() if isinstance(value, Tensor) else None

    def begin(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        calls.append(_Call(names[module], module, kept(next(iter(inputs), None)), len(calls)))
        running.append(calls[-1])

    def end(_module: nn.Module, _inputs: Any, output: Any) -> None:
        call = running.pop()
        call.last, call.output = len(calls) - 1, kept(output)

    hooks = [module.register_forward_pre_hook(begin) for module in names]
    hooks += [module.register_forward_hook(end) for module in names]
    output = Whole(network)(probe)
    for hook in hooks:
        hook.remove()
    return calls, output


def _outermost(calls: list[_Call]) -> list[_Call]:
    found: list[_Call] = []
    for call in calls:
        if not found or call.first > found[-1].last:
            found.append(call)
    return found


def _block_starts(network: nn.Module, calls: list[_Call]) -> list[int]:
    """Give the first call of each block: timm's stages, or else the layers that have weights."""
    ends = {call.name: call.last for call in calls}
    stages = [stage["module"] for stage in getattr(network, "feature_info", ())]
    if len(stages) > 1 and set(stages[:-1]) <= set(ends):
        return [0, *(ends[name] + 1 for name in stages[:-1])]
    inner = calls
    while True:
        units = [c for c in _outermost(inner) if c.gives_map() and c.has_weights()]
        if len(units) != 1 or units[0].first == units[0].last:
            return [unit.first for unit in units]
        inner = calls[units[0].first + 1 : units[0].last + 1]


class Tail(nn.Sequential):
    """A backbone's last blocks, in which batch norm stays as it is.

    Each sequence passes through them on its own. They give a map (n, sequences x C, h, w).
    """

    n_sequences = 1

    def forward(self, input: Tensor) -> Tensor:
        x = input.unflatten(1, (self.n_sequences, -1)).flatten(0, 1)
        x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        return as_map(super().forward(x))[0].unflatten(0, (len(input), -1)).flatten(1, 2)

    def train(self, mode: bool = True) -> Tail:
        return super().train(False)


def _same(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, 1e-3, 1e-5)


def _replay(calls: list[_Call]) -> tuple[list[nn.Module], Tensor]:
    """Give the first layers that follow from one another with nothing between, and their map."""
    layers, x = [], calls[0].input
    for call in itertools.takewhile(_Call.gives_map, calls):
        try:
            y = call.module(x.clone())
        except TypeError, AttributeError, RuntimeError:  # it takes more than one input
            break
        if not _same(y, call.output):
            break
        layers.append(call.module)
        x = y
    return layers, x


@cached(LRUCache(4), key=lambda b, count: (b.identity(), count), lock=threading.Lock())
@torch.no_grad()
def _cut(backbone: Backbone, count: int) -> tuple[str, Tail, int]:
    network, size = backbone.load(), backbone.size
    try:
        calls, output = _record(network, (torch.arange(3 * size**2) / 7).sin().view(1, 3, size, -1))
    except RuntimeError as error:
        raise ValueError(
            f"The backbone must take three channels at image_size={size}, but fails: {error}"
        ) from error
    if count > len(starts := _block_starts(network, calls)):
        raise ValueError(f"n_blocks={count}, but this backbone has {len(starts)} that give maps.")
    after = _outermost(calls[starts[-count] :])
    for call in after:
        call.module.requires_grad_(True)
    layers, x = _replay(after)
    apart = layers and not any(call.module is layers[0] for call in calls[: after[0].first])
    if isinstance(output, Tensor) and output.ndim in (3, 4) and output[0, 0].numel() > 1:
        if not (apart and (_same(x, output) or _same(x.relu(), output))):
            return "", Tail(Whole(network)), as_map(output)[0].shape[1]
        layers += [] if _same(x, output) else [nn.ReLU()]
    elif not apart or any(call.gives_map() and call.has_weights() for call in after[len(layers) :]):
        raise ValueError(
            f"This backbone's layers from {after[0].name!r} on cannot run apart from the rest. "
            "Have it return its last map, or put its last block in a torch.nn.Sequential."
        )
    return after[0].name, Tail(*layers), as_map(x)[0].shape[1]


@dataclass(frozen=True)
class Front(NetworkExtractor):
    """The frozen part. It gives the input of the module ``layers[0]``, as float16."""

    layers: tuple[str]
    devices = ANY_DEVICE

    def identity(self) -> str:
        return f"front {ALGORITHMS['frozen front']} {self.backbone.identity()} {self.layers}"

    def entry(self, network: nn.Module, device: torch.device) -> BatchFunction:
        """Give the function from grey images to the network's input. It may change the network."""
        return self.backbone.scaler(device)

    def build(self, runtime: Runtime) -> BatchFunction:
        (start,) = self.layers
        network = for_inference(self.backbone, self.backbone.load(), self.layers, runtime)
        enter = self.entry(network, runtime.device)
        if not start:  # The tail is the whole network.
            return lambda images: to_half(enter(images))
        front = truncate(network, self.layers, inputs=True)
        return runtime.in_arithmetic(lambda x: to_half(front(enter(x))[start]), self.probe)


def first_trained_layer(backbone: Backbone, n_blocks: int) -> str:
    """Name the layer at which the last blocks begin; "" if the network cannot be cut there."""
    return _cut(backbone, n_blocks)[0]


def trainable_tail(backbone: Backbone, n_blocks: int, n_sequences: int) -> tuple[Tail, int]:
    """Give a copy of the last blocks, and their output's channels."""
    _, tail, channels = _cut(backbone, n_blocks)
    tail = copy.deepcopy(tail)
    tail.n_sequences = n_sequences
    return tail, channels * n_sequences
