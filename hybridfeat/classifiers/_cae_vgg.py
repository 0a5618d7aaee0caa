"""``CAEVGGClassifier``: fine-tuning behind an autoencoder."""

import os
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import StrOptions
from torch import Tensor, nn

from ..deep import (
    CHANNELS,
    Autoencoder,
    Backbone,
    Front,
    fit_on_patches,
    for_inference,
    state_digest,
)
from ..engine import COUNT, Batch, BatchFunction, Pixels, Runtime, State, Trainer, restored
from ..folds import Split
from ..io import Slice
from ._finetune import FineTunedClassifier

_RATE = 1e-3  # of the autoencoder and the adapter


def _adapter() -> nn.Module:
    """Make the layers that turn the latent into what VGG's second block would give."""
    layers = nn.Sequential(
        nn.BatchNorm2d(CHANNELS),
        *(nn.Conv2d(CHANNELS, 256, 3, padding=1), nn.ReLU(True)),
        *(nn.Conv2d(256, 128, 1), nn.ReLU(True)),
    )
    return layers.to(memory_format=torch.channels_last)


@dataclass(frozen=True, eq=False)
class _Reconstructed(Front):
    autoencoder: State

    def identity(self) -> str:
        return f"{super().identity()} {state_digest(self.autoencoder)}"

    def entry(self, network: nn.Module, device: torch.device) -> BatchFunction:
        scale = super().entry(network, device)
        autoencoder = restored(Autoencoder, self.autoencoder, device)
        if device.type != "cpu":
            return lambda images: scale(autoencoder(images))
        # The maps of two images fill a CPU's cache.
        return lambda images: scale(torch.cat([autoencoder(pair) for pair in images.split(2)]))


@dataclass(frozen=True, eq=False)
class _Latent(_Reconstructed):
    adapter: State

    def identity(self) -> str:
        return f"{super().identity()} {state_digest(self.adapter)}"

    def entry(self, network: nn.Module, device: torch.device) -> BatchFunction:
        """The encoder and the adapter take the place of VGG's first two blocks."""
        network.block1, _ = restored(Autoencoder, self.autoencoder, device).children()
        network.block2 = restored(_adapter, self.adapter, device)
        return lambda images: images


class CAEVGGClassifier(FineTunedClassifier):
    """An autoencoder, then a VGG that is fine-tuned as in ``FineTunedClassifier``.

    Parameters
    ----------
    backbone : str
        A VGG, such as "vgg19" or "vgg16". Other networks work too, except for the latent.
    inputs : {"latent", "reconstructed", "raw"}
        What VGG is given. The 56 x 56 x 64 latent enters its third block through a small
        adapter, which is first fitted to give what the second block gives for the same image.
        "raw" uses no autoencoder.
    cae_epochs : int
        The epochs of the autoencoder and of the adapter, as in ``CAEFeatures``.
    weights, image_size, n_blocks, n_views, crop, epochs, learning_rate, patience
        As for ``FineTunedClassifier``.
    validation_fraction, class_weight, random_state
        As for ``FineTunedClassifier``.
    device, precision, batch_size, cache, n_jobs, verbose
        As for ``FineTunedClassifier``.

    Attributes
    ----------
    history_, validation_rows_, state_
        As for ``FineTunedClassifier``.
    stages_ : dict
        The weights of the "autoencoder" and the "adapter", where there are such.
    """

    _algorithms = ("frozen front", "autoencoder")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FineTunedClassifier._parameter_constraints,
        "inputs": [StrOptions({"latent", "reconstructed", "raw"})],
        "cae_epochs": [COUNT],
    }

    def __init__(
        self,
        backbone: str | nn.Module = "vgg19",
        *,
        inputs: str = "latent",
        cae_epochs: int = 10,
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
            backbone,
            weights=weights,
            image_size=image_size,
            n_blocks=n_blocks,
            n_views=n_views,
            crop=crop,
            epochs=epochs,
            learning_rate=learning_rate,
            patience=patience,
            validation_fraction=validation_fraction,
            class_weight=class_weight,
            random_state=random_state,
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.inputs = inputs
        self.cae_epochs = cae_epochs

    def _resolve(self) -> None:
        backbone = Backbone.of(self)
        is_vgg = backbone.is_chain and backbone.model != "alexnet"
        if self.inputs == "latent" and not (is_vgg and self.n_blocks <= 3):
            raise ValueError(
                'inputs="latent" enters the third block of a VGG. Choose a backbone such as '
                '"vgg16" with n_blocks of 3 at most, or inputs="reconstructed".'
            )
        if self.inputs != "raw" and backbone.size % 4:
            raise ValueError(f"image_size={backbone.size} must be a multiple of 4.")
        super()._resolve()

    def _prepare(
        self, slices: list[Slice], split: Split, trainer: Trainer, random: np.random.Generator
    ) -> None:
        self.stages_: dict[str, State] = {}
        if self.inputs == "raw":
            return
        backbone, device = self.backbone_, trainer.runtime.device
        (feed,) = self._feeds(slices, [Pixels(backbone.size)])
        trainer = replace(trainer, epochs=self.cae_epochs, learning_rate=_RATE, patience=10)
        shared = feed, split, trainer, random
        self.stages_["autoencoder"], _ = fit_on_patches(Autoencoder(), lambda x: (x, x), *shared)
        if self.inputs == "latent":
            encoder, _ = restored(Autoencoder, self.stages_["autoencoder"], device).children()
            vgg = for_inference(backbone, backbone.load(), (), Runtime(device))
            teacher, scale = nn.Sequential(*list(vgg.children())[:2]), backbone.scaler(device)

            def pair(patches: Tensor) -> Batch:
                return encoder(patches.to(device)), teacher(scale(patches.to(device)))

            self.stages_["adapter"], _ = fit_on_patches(_adapter(), pair, *shared)

    def _input(self) -> Front:
        front = super()._input()
        kind: Any = {"raw": Front, "reconstructed": _Reconstructed, "latent": _Latent}[self.inputs]
        return kind(front.backbone, front.layers, **self.stages_)
