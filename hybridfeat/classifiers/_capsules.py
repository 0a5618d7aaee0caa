"""A capsule network with routing by agreement (Sabour, Frosst and Hinton, 2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..engine import adaptive_pool

_STEM = [(16, 5, 2), (32, 3, 2), (32, 3, 1), (64, 3, 2), (64, 3, 1), (128, 3, 2), (128, 3, 1)]
_GRID, _TYPES, _PRIMARY, _OUTPUT = 5, 16, 8, 16  # 5 x 5 x 16 capsules of 8 values; 16 per class


def squash(s: Tensor) -> Tensor:
    """Shrink each vector to the length |s|^2 / (1 + |s|^2). The gradient is finite at zero."""
    square = s.square().sum(-1, keepdim=True)
    return s * (square + 1e-12).sqrt() / (1 + square)


def route(votes: Tensor, iterations: int) -> tuple[Tensor, Tensor]:
    """Route votes (n, inputs, outputs, d), each image on its own.

    Gives the output capsules (n, outputs, d) and the couplings (n, inputs, outputs).
    """
    agreement = torch.zeros_like(votes[..., 0])
    for _ in range(iterations - 1):  # the gradient flows through the last round alone
        capsules = squash((agreement.softmax(2)[..., None] * votes.detach()).sum(1))
        agreement = agreement + (votes.detach() * capsules[:, None]).sum(3)
    couplings = agreement.softmax(2)
    return squash((couplings[..., None] * votes).sum(1)), couplings


def drop_capsules(capsules: Tensor, rate: float, training: bool) -> Tensor:
    """Drop whole capsules, which leaves the directions of the others as they are."""
    return capsules * F.dropout(torch.ones_like(capsules[..., :1]), rate, training)


def margin_loss(lengths: Tensor, labels: Tensor) -> Tensor:
    """The true class's capsule should be longer than 0.9, and each other shorter than 0.1."""
    true = F.one_hot(labels, lengths.shape[1]).bool()
    return torch.where(true, (0.9 - lengths).relu() ** 2, 0.5 * (lengths - 0.1).relu() ** 2).sum(1)


class _MaxOverGrid(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return adaptive_pool(F.adaptive_max_pool2d, maps, _GRID)


class Capsules(nn.Module):
    """Routes a map's primary capsules to one for each class. Gives the logits of their lengths."""

    def __init__(self, channels: int, n_classes: int, iterations: int, dropout: float) -> None:
        super().__init__()
        self.primary = nn.Sequential(_MaxOverGrid(), nn.Conv2d(channels, _TYPES * _PRIMARY, 1))
        shape = _GRID**2 * _TYPES, _PRIMARY, n_classes, _OUTPUT
        self.weight = nn.Parameter(0.02 * torch.randn(shape))
        self.iterations, self.dropout = iterations, dropout

    def forward(self, maps: Tensor) -> Tensor:
        primary = self.primary(maps).permute(0, 2, 3, 1).reshape(len(maps), -1, _PRIMARY)
        primary = drop_capsules(squash(primary.float()), self.dropout, self.training)
        votes = torch.einsum("nip,ipod->niod", primary, self.weight)
        return route(votes.float(), self.iterations)[0].norm(dim=2).logit(1e-6)


def capsule_network(n_sequences: int, n_classes: int, iterations: int, dropout: float) -> nn.Module:
    """Make a network from images (n, sequences, H, W) to the logits of the classes."""
    stem, channels = nn.Sequential(), n_sequences
    for width, kernel, stride in _STEM:
        stem.append(nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False))
        stem.append(nn.BatchNorm2d(width)).append(nn.ReLU(True))
        channels = width
    stem.to(memory_format=torch.channels_last)
    return nn.Sequential(stem, Capsules(channels, n_classes, iterations, dropout))
