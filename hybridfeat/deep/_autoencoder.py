"""The convolutional autoencoder, and training on patches of images."""

import hashlib
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from ..engine import Batch, Feed, History, State, Trainer, batches

CHANNELS = 64  # of the latent, whose side is a quarter of the image's
MOST_IMAGES = 2048  # that training draws patches from

_PATCH = 48
_BATCH = 16
_PER_IMAGE, _MOST_PATCHES = 8, 2048  # in an epoch


class Autoencoder(nn.Sequential):
    """Two convolutions with max-pooling; two transposed convolutions and a sigmoid one."""

    def __init__(self) -> None:
        super().__init__()
        up = {"kernel_size": 3, "stride": 2, "padding": 1, "output_padding": 1}
        # Pooling before the ReLU gives the same values for a quarter of the work.
        self.encoder = nn.Sequential(
            *(nn.Conv2d(1, 32, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)),
            *(nn.Conv2d(32, CHANNELS, 3, padding=1), nn.MaxPool2d(2), nn.ReLU(True)),
        )
        self.decoder = nn.Sequential(
            *(nn.ConvTranspose2d(CHANNELS, 64, **up), nn.ReLU(True)),  # type: ignore[arg-type]
            *(nn.ConvTranspose2d(64, 32, **up), nn.ReLU(True)),  # type: ignore[arg-type]
            *(nn.Conv2d(32, 1, 3, padding=1), nn.Sigmoid()),
        )
        self.to(memory_format=torch.channels_last)


def state_digest(state: State) -> str:
    return hashlib.sha256(b"".join(value.tobytes() for value in state.values())).hexdigest()


def patches(feed: Feed, rows: np.ndarray, random: np.random.Generator) -> Iterator[Tensor]:
    """Give an epoch's batches of random squares, half of them mirrored."""
    drawn = np.resize(random.permutation(rows), min(_PER_IMAGE * len(rows), _MOST_PATCHES))
    for batch in batches(drawn, _BATCH):
        images = feed(batch).flatten(0, 1)[:, None]  # Each sequence is an image to learn from.
        side = min(_PATCH, images.shape[-1])
        corners = random.integers(images.shape[-1] - side + 1, size=(len(images), 2))
        cut = [i[:, y : y + side, x : x + side] for i, (y, x) in zip(images, corners, strict=True)]
        yield torch.stack([c.flip(2) if random.random() < 0.5 else c for c in cut]).float()


def _squared_error(outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
    return {"loss": (outputs - targets).square().mean((1, 2, 3))}


def fit_on_patches(
    network: nn.Module,
    pair: Callable[[Tensor], Batch],
    feed: Feed,
    split: tuple[np.ndarray, np.ndarray],
    trainer: Trainer,
    random: np.random.Generator,
) -> tuple[State, History]:
    """Fit a convolutional network by least squares. ``pair`` makes inputs and targets of patches.

    Such a network sees only a small neighbourhood, so patches teach it what whole images would.
    """
    fit, held = (random.permutation(rows)[:MOST_IMAGES] for rows in split)
    held = held[: _MOST_PATCHES // _PER_IMAGE // 4]
    feed.prepare(np.concatenate([fit, held]), trainer.verbose)
    fixed = list(map(pair, patches(feed, held, random))) if len(held) else None
    steps = -(-min(_PER_IMAGE * len(fit), _MOST_PATCHES) // _BATCH)
    return trainer.fit(
        network,
        _squared_error,
        steps,
        lambda _: map(pair, patches(feed, fit, random)),
        (lambda: fixed) if fixed else None,
    )
