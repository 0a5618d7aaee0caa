"""Cut a network off after the last layer that is wanted of it."""

import copy
import itertools
import threading
from collections.abc import Callable
from typing import Any

from torch import Tensor, fx, nn

OUTPUT = "output"  # This is the layer name of a network's last map.


class Whole(nn.Module):
    """All of a network but its classifier."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Any:
        return getattr(self.network, "forward_features", self.network)(x)


def truncate(network: nn.Module, layers: tuple[str, ...], *, inputs: bool = False) -> nn.Module:
    """Give a plain module that returns a dict of the named layers' outputs, or of their inputs.

    It runs no further than it must. A network whose control flow depends on its input cannot be
    traced, and runs whole.
    """
    if layers != (OUTPUT,):
        try:
            return _Tracer(layers, inputs).truncate(Whole(network))
        except Exception:  # Code that gets a stand-in for a tensor can fail in any way.
            pass
    return _Watched(Whole(network), layers, inputs)


def _kept(value: Any) -> Any:
    """Copy a layer's result, since the next layer may work in place."""
    return value.clone() if isinstance(value, Tensor) else value


class _Tracer(fx.Tracer):
    """Records the calls of a network, and looks only inside modules that hold a wanted layer."""

    def __init__(self, layers: tuple[str, ...], inputs: bool) -> None:
        super().__init__()
        self._layers, self._inputs, self._thread = layers, inputs, threading.get_ident()
        self._taken: dict[str, fx.Node] = {}

    def truncate(self, whole: Whole) -> nn.Module:
        graph = self.trace(whole)
        *nodes, output = graph.nodes
        if OUTPUT in self._layers:
            self._taken[OUTPUT] = output.args[0]
        shorter = fx.Graph()
        copies: dict[fx.Node, fx.Node] = {}
        for node in nodes[: max(map(nodes.index, self._taken.values())) + 1]:
            copies[node] = shorter.node_copy(node, copies.__getitem__)
        shorter.output({name: copies[node] for name, node in self._taken.items()})
        return fx.GraphModule(whole, shorter)

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        inside = f"{module_qualified_name}."
        return not any(f"network.{name}".startswith(inside) for name in self._layers)

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self._thread:  # Tracing diverts every module of the process.
            return forward(*args, **kwargs)
        name = self.path_of_module(m).removeprefix("network.")
        if self._inputs and args:
            self._take(name, args[0])
        result = super().call_module(m, forward, args, kwargs)
        if not self._inputs:
            self._take(name, result)
        return result

    def _take(self, name: str, value: Any) -> None:
        if name in self._layers and len(self._taken) < len(self._layers):
            self._taken[name] = self.create_proxy("call_function", _kept, (value,), {}).node


class _Watched(nn.Module):
    """Runs a whole network, and notes what passes the wanted layers."""

    def __init__(self, whole: Whole, layers: tuple[str, ...], inputs: bool) -> None:
        super().__init__()
        self.whole, self._inner, self._inputs = whole, set(layers) - {OUTPUT}, inputs

    def forward(self, x: Tensor) -> dict[str, Any]:
        if not self._inner:
            return {OUTPUT: self.whole(x)}
        # The hooks go on a copy that shares the weights, so that threads cannot disturb each other.
        weights = itertools.chain(self.parameters(), self.buffers())
        whole, taken = copy.deepcopy(self.whole, {id(tensor): tensor for tensor in weights}), {}
        for name in self._inner:
            layer = whole.network.get_submodule(name)
            hook = layer.register_forward_pre_hook if self._inputs else layer.register_forward_hook
            hook(lambda *call, name=name: taken.update({name: _passing(call)} | taken))
        return {OUTPUT: whole(x)} | taken


def _passing(call: tuple[Any, ...]) -> Any:
    """A hook gets the layer, its inputs and, after the layer has run, its output."""
    _, inputs, *output = call
    return _kept((output or inputs)[0])
