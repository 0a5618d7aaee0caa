"""The attention head, and its training on frozen maps."""

import math
import threading
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import OneCycleLR

FINE = 2  # the head scores FINE x FINE points in each cell of the map
CHANNELS = 256  # the most that the projection keeps

_MOST_VALUES = 40_000_000  # With more, the projection learns from a part of the patches.
_HIDDEN = 64
_BATCH = 16
_RATE = 4e-3
_DROPOUT = 0.2
_SHARPER = 3.0
_EPOCHS, _FEWEST_STEPS = 10, 200
_OUTLINE_WEIGHT, _FOCUS_WEIGHT = 10.0, 0.5


@dataclass(frozen=True)
class Projection:
    """Standardises the maps' channels and keeps their main axes, half whitened.

    This makes each training step cheap, and the maps small enough to hold.
    """

    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, maps: Tensor) -> Self:
        patches = maps.flatten(0, -2)
        patches = patches[:: 1 + 2 * (patches.numel() // _MOST_VALUES)].float()  # The step is odd.
        mean, spread = patches.mean(0), patches.std(0, correction=0)
        scale = torch.where(spread > 0, 1 / spread.clamp_min(1e-2 * spread.mean()), 0)
        patches = (patches - mean) * scale
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        variances = variances[-CHANNELS:].clamp_min(1e-3)
        gains = variances**-0.25 / variances.sqrt().mean().sqrt()
        weight = scale[:, None] * axes[:, -CHANNELS:] * gains
        return cls(weight.numpy(), (-mean @ weight).numpy())

    def __call__(self, maps: Tensor) -> Tensor:
        # Torch shares only writable arrays, and a worker process may get others.
        writable = (np.require(array, requirements="W") for array in (self.weight, self.bias))
        weight, bias = (torch.as_tensor(array, device=maps.device) for array in writable)
        return F.linear(maps.float(), weight.T, bias)


class Head(nn.Module):
    """Scores each place of a map, and classifies what the scores' softmax pools."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, _HIDDEN)
        self.context = nn.Sequential(
            nn.Conv2d(_HIDDEN, _HIDDEN, 3, padding=1, groups=_HIDDEN),
            nn.GELU(),
            nn.Conv2d(_HIDDEN, _HIDDEN, 1),
        )
        self.score = nn.Linear(_HIDDEN, FINE**2)
        self.classify = nn.Linear(_HIDDEN, classes)
        nn.init.constant_(self.score.bias, -3)  # few places are lesion

    def forward(self, maps: Tensor, kept: Tensor | float = 1.0) -> tuple[Tensor, Tensor]:
        """Give the scores (n, FINE g, FINE g) and the hidden map. ``kept`` is dropout."""
        x = F.gelu(F.linear(maps, self.embed.weight * kept, self.embed.bias))
        x = x + self.context(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return F.pixel_shuffle(self.score(x).permute(0, 3, 1, 2), FINE)[:, 0], x

    def class_logits(self, scores: Tensor, hidden: Tensor) -> Tensor:
        """Classify what ``forward`` gives. Only training needs this."""
        return self.classify((attention(scores)[..., None] * hidden).sum((1, 2)))

    def sharpen(self) -> None:
        """Narrow the attention. Labels alone leave it spread over much that is not lesion."""
        for parameter in self.score.parameters():
            parameter.data *= _SHARPER


def attention(scores: Tensor) -> Tensor:
    """Turn scores into weights on the map's grid, which add up to 1."""
    return F.avg_pool2d(scores.flatten(1).softmax(1).view_as(scores), FINE, divisor_override=1)


@dataclass(frozen=True)
class TrainingSet:
    maps: Tensor  # (n, views, g, g, C), projected
    labels: Tensor
    masks: Tensor  # (n, FINE g, FINE g), NaN for an image that has none


def _mask_loss(scores: Tensor, masks: Tensor) -> Tensor:
    """Each score should say whether its place is lesion, and attention should lie on the lesion."""
    known = masks.isfinite()
    masks = masks.nan_to_num().flatten(1)
    outline = F.binary_cross_entropy_with_logits(scores.flatten(1), masks, known.flatten(1).float())
    focus = F.cross_entropy(scores.flatten(1), F.normalize(masks, p=1))
    return _OUTLINE_WEIGHT * outline + _FOCUS_WEIGHT * focus


def train_head(
    head: Head,
    data: TrainingSet,
    rows: Tensor,
    epochs: int | None,
    seed: int,
    device: torch.device,
    stop: threading.Event,
) -> None:
    """Train in place on some rows. The batches take the views in turn."""
    random = torch.Generator().manual_seed(seed)
    per_epoch = math.ceil(len(rows) / _BATCH)
    epochs = epochs or max(_EPOCHS, math.ceil(_FEWEST_STEPS / per_epoch))
    batches = [
        b
        for _ in range(epochs)
        for b in rows[torch.randperm(len(rows), generator=random)].split(_BATCH)
    ]
    optimiser = torch.optim.AdamW(head.to(device).parameters(), weight_decay=0.05, fused=True)
    schedule = OneCycleLR(  # The rate rises for a fifth of the way, then falls.
        optimiser, _RATE, max(10, len(batches)), pct_start=0.2, div_factor=1e3, cycle_momentum=False
    )
    for step, batch in enumerate(batches):
        if stop.is_set():
            return
        view = step % data.maps.shape[1]
        maps, masks = (
            data.maps[:, view].index_select(0, batch).to(device),
            data.masks[batch].to(device),
        )
        kept = (torch.rand(maps.shape[-1], generator=random) > _DROPOUT) / (1 - _DROPOUT)
        with torch.enable_grad():
            scores, hidden = head(maps.float(), kept.to(device))
            logits = head.class_logits(scores, hidden)
            loss = F.cross_entropy(logits, data.labels[batch].to(device), label_smoothing=0.05)
            (loss + _mask_loss(scores, masks.flip(2) if view else masks)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
