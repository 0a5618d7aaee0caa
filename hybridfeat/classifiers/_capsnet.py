"""``CapsNetClassifier``."""

import os
from itertools import islice
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from torch import Tensor, nn

from ..engine import COUNT, DRAWS, IMAGE_SIZE, Pixels, augment
from ._capsules import capsule_network, margin_loss
from ._network import NetworkClassifier


class CapsNetClassifier(NetworkClassifier):
    """A capsule network, trained from scratch. It needs no download.

    Seven convolutions feed 400 primary capsules of 8 values, which are routed by agreement to a
    capsule of 16 values for each class. A class's probability goes as l / (1 - l), for its
    capsule's length l.

    Parameters
    ----------
    loss : {"margin", "cross-entropy"}
    n_routing : int
        The rounds of routing.
    dropout : float
        The share of primary capsules that each training image loses.
    augment : bool
        Whether each epoch turns, shifts, zooms and mirrors the training images at random.
    image_size : int
        The side of the square that images are resized to.
    crop, epochs, learning_rate, patience, validation_fraction, class_weight, random_state
        As for ``FineTunedClassifier``.
    batch_size : int or "auto"
        The images in a training step; "auto" is 64.
    device, precision, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    history_, validation_rows_, state_
        As for ``FineTunedClassifier``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NetworkClassifier._parameter_constraints,
        "loss": [StrOptions({"margin", "cross-entropy"})],
        "n_routing": [COUNT],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "augment": ["boolean"],
        "image_size": [IMAGE_SIZE],
    }
    _BATCH = 64

    def __init__(
        self,
        *,
        loss: str = "margin",
        n_routing: int = 3,
        dropout: float = 0.2,
        augment: bool = True,
        image_size: int = 150,
        crop: bool = True,
        epochs: int = 40,
        learning_rate: float = 1e-3,
        patience: int = 10,
        validation_fraction: float = 0.1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | None = 0,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.loss = loss
        self.n_routing = n_routing
        self.dropout = dropout
        self.augment = augment
        self.image_size = image_size
        self.crop = crop
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.random_state = random_state

    def _network(self, n_classes: int) -> nn.Module:
        return capsule_network(len(self.sequences_), n_classes, self.n_routing, self.dropout)

    def _input(self) -> Pixels:
        return Pixels(self.image_size)

    def _summary(self, body: nn.Module, inputs: Tensor, maps: Tensor | None = None) -> Tensor:
        """Take the mean and spread of the first layer's map. Later ones keep only the class."""
        first = nn.Sequential(*islice(body.children(), 3))(inputs)
        return torch.cat([first.mean((2, 3)), first.std((2, 3))], 1)

    def _augment(self, inputs: Tensor, random: np.random.Generator) -> Tensor:
        draws = torch.from_numpy(random.random((len(inputs), DRAWS)))
        return augment(inputs, draws) if self.augment else inputs

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.loss == "margin":
            return margin_loss(logits.sigmoid(), labels)
        return super()._loss(logits, labels)
