"""``FineTunedClassifier``: a backbone's last block and a new head are trained."""

import os
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ..deep import (
    BACKBONE_CONSTRAINTS,
    Backbone,
    Front,
    as_map,
    first_trained_layer,
    trainable_tail,
    tune_for_training,
)
from ..engine import COUNT, Extractor, Viewed
from ._network import NetworkClassifier

_DENSE = 4096, 1024


class _Centre(nn.Module):
    """Batch norm with one spread for all channels, so that rare ones are not blown up.

    Pooled features differ little beside their mean, and a head learns them slowly without this.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.momentum = 0.1
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        x, mean, spread = x.float(), self.mean, self.spread
        if self.training and len(x) > 1:
            mean, spread = x.mean(0), (x.var(0).mean() + 1e-8).sqrt()
            self.mean.lerp_(mean.detach(), self.momentum)
            self.spread.lerp_(spread.detach(), self.momentum)
        return (x - mean) / spread


def _head(channels: int, n_classes: int) -> nn.Module:
    wide, narrow = _DENSE
    return nn.Sequential(
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), _Centre(channels)),
        *(nn.Linear(channels, wide), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(wide, narrow), nn.ReLU(), nn.Dropout(0.5)),
        nn.Linear(narrow, n_classes),
    )


class FineTunedClassifier(NetworkClassifier):
    """A pretrained network whose last block is trained, under a new head.

    The head is mean pooling, dense layers of 4096 and 1024 with dropout, and a softmax. The
    frozen part runs once for each view of an image, not once per epoch. Several sequences
    pass through the same network, and the head gets the means of all.

    Parameters
    ----------
    backbone, weights, image_size
        As for ``DeepFeatures``.
    n_blocks : int
        How many blocks train, from the end. A block is a stage of a convolutional network, a
        layer of a transformer, or a child of your own module.
    n_views : int
        The epochs take the views in turn: the image itself, then fixed random ones (turned by up
        to 15 degrees, shifted by up to 5%, zoomed by up to 10%, and mirrored or not). With
        more than one, a prediction is the mean for the image and its mirror image.
    crop : bool
        Whether to look only at the square around the head.
    epochs : int
        The most passes over the training images.
    learning_rate : float
        Adam's at the start.
    patience : int
        Training stops after this many epochs with no better validation loss. The rate is halved
        after half as many. The best epoch's weights are kept.
    validation_fraction : float
        About the share of each class that is held out, in whole groups: at least one, but none
        of under four. Where nothing is held out, the training loss is watched.
    class_weight : dict, "balanced" or None
    random_state : int, optional
        Seeds the split, the head, the views, the batches and ``weights="random"``.
    batch_size : int or "auto"
        The images in a training step; "auto" is 32.
    device, precision, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    history_ : dict of lists
        For each epoch: learning_rate, loss, accuracy, val_loss and val_accuracy.
    validation_rows_ : array
        The rows of ``X`` that were held out.
    state_ : dict of arrays
        The weights that were trained.
    backbone_, layers_
        As for ``DeepFeatures``. ``layers_`` names the first layer that was trained.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NetworkClassifier._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "n_blocks": [COUNT],
        "n_views": [COUNT],
    }
    _algorithms: ClassVar[tuple[str, ...]] = ("frozen front",)
    _BATCH = 32

    def __init__(
        self,
        backbone: str | nn.Module = "vgg19",
        *,
        weights: str | os.PathLike[str] = "pretrained",
        image_size: int | None = None,
        n_blocks: int = 1,
        n_views: int = 4,
        crop: bool = True,
        epochs: int = 12,
        learning_rate: float = 1e-4,
        patience: int = 4,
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
        self.backbone = backbone
        self.weights = weights
        self.image_size = image_size
        self.n_blocks = n_blocks
        self.n_views = n_views
        self.crop = crop
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.class_weight = class_weight
        self.random_state = random_state

    def _resolve(self) -> None:
        self.backbone_ = Backbone.of(self)
        self.layers_ = (first_trained_layer(self.backbone_, self.n_blocks),)

    def _network(self, n_classes: int) -> nn.Module:
        backbone = self.backbone_.verified()
        tail, channels = trainable_tail(backbone, self.n_blocks, len(self.sequences_))
        if self._runtime().tuned:
            tune_for_training(tail)
        return nn.Sequential(tail, _head(channels, n_classes))

    def _summary(self, body: nn.Module, inputs: Tensor, maps: Tensor | None = None) -> Tensor:
        """Take the mean of the frozen part's map, which no training image has shaped."""
        if not self.layers_[0]:  # Nothing runs apart from the trained blocks.
            return super()._summary(body, inputs, maps)
        frozen, _ = as_map(inputs.unflatten(1, (len(self.sequences_), -1)).flatten(0, 1))
        return frozen.mean((2, 3)).reshape(len(inputs), -1)

    def _input(self) -> Front:
        return Front(self.backbone_.verified(), self.layers_)

    def _views(self, seed: int) -> list[Extractor]:
        front = self._input()
        return [front, *(Viewed(front, (seed, view)) for view in range(1, self.n_views))]

    def _test_views(self) -> list[Extractor]:
        front = self._input()
        return [front, Viewed(front, None)] if self.n_views > 1 else [front]
