"""Frozen float32 layers on oneDNN, for processors with AVX-512.

torch gives matrix products and 1 x 1 convolutions to MKL, which leaves AVX-512 unused on AMD's
processors, and so runs at half their speed. oneDNN comes with torch and uses it on any. The
operators here are those through which ``torch.compile`` reaches oneDNN.
"""

import functools

import torch
from torch import Tensor, nn

from ..engine import BatchFunction

_operators = torch.ops.mkldnn


def is_quicker() -> bool:
    """Tell whether this processor gains by oneDNN."""
    backends = torch.backends
    return backends.mkldnn.is_available() and backends.cpu.get_cpu_capability() == "AVX512"


def linear(layer: nn.Linear) -> BatchFunction:
    """Give the function that a dense layer computes."""
    weight, bias = layer.weight, layer.bias
    return lambda x: _operators._linear_pointwise(x, weight, bias, "none", [], "")


def convolution(layer: nn.Conv2d, *, relu: bool = False) -> BatchFunction:
    """Give the function that a convolution with zero padding computes, with a ReLU if asked.

    oneDNN wants the weights in a layout that depends on the input's shape and on the threads, and
    is very slow with any other. There are few such layouts, and one copy is kept in each.
    """
    weight, bias = layer.weight, layer.bias
    geometry = layer.padding, layer.stride, layer.dilation, layer.groups
    by_layout: dict[bytes, Tensor] = {}

    @functools.cache
    def packed_for(shape: torch.Size, _threads: int) -> Tensor:
        packed = _operators._reorder_convolution_weight(weight, *geometry, shape)
        layout = _operators._get_mkldnn_serialized_md(packed).numpy().tobytes()
        return by_layout.setdefault(layout, packed)

    def convolve(x: Tensor) -> Tensor:
        packed, after = packed_for(x.shape, torch.get_num_threads()), "relu" if relu else "none"
        return _operators._convolution_pointwise(x, packed, bias, *geometry, after, [], "")

    return convolve
