"""``CAEFeatures``: the pooled latent of an autoencoder."""

import os
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn
from torch.nn import functional as F

from ..engine import (
    ALGORITHMS,
    ANY_DEVICE,
    COUNT,
    IMAGE_SIZE,
    BatchFunction,
    Extractor,
    ImageTransformer,
    Pixels,
    Runtime,
    State,
    TrainedEstimator,
    adaptive_pool,
    crop_to_head,
    names_by_sequence,
    restored,
)
from ..folds import groups_or_patients
from ._autoencoder import CHANNELS, Autoencoder, fit_on_patches, state_digest
from ._rings import RINGS, STATISTICS, ring_statistics


@dataclass(frozen=True, eq=False)
class _Output(Extractor):
    """The reconstruction, the latent, its statistics in rings, or its means over a grid."""

    state: State
    size: int
    what: str | int  # This is "image", "latent", "rings" or the side of the grid.
    devices = ANY_DEVICE

    def identity(self) -> str:
        version = ALGORITHMS["autoencoder"]
        return f"autoencoder {version} {state_digest(self.state)} {self.size} {self.what}"

    def batch_size(self, device: torch.device) -> int:
        return 2 if device.type == "cpu" else 128

    def build(self, runtime: Runtime) -> BatchFunction:
        encoder, decoder = restored(Autoencoder, self.state, runtime.device).children()
        if isinstance(side := self.what, int):
            return lambda x: adaptive_pool(F.adaptive_avg_pool2d, encoder(x), side).flatten(1)
        if self.what == "rings":
            return lambda x: ring_statistics(encoder(x)).flatten(1)
        return nn.Sequential(encoder, decoder) if self.what == "image" else encoder


class CAEFeatures(TrainedEstimator, ImageTransformer):
    """Statistics of the latent of a convolutional autoencoder: 1024 columns by default.

    It learns from the training images alone, with no labels and no download. An epoch is eight
    random 48 x 48 patches for each image, and at most 2,048.

    Parameters
    ----------
    grid : int, optional
        By default, each of the 64 channels gives its mean, spread, maximum and minimum in four
        rings around the centre of the head, wherever that lies in the picture. With a number, it
        gives its means over ``grid`` x ``grid`` cells of the whole picture.
    image_size : int
        The side of the square that images are resized to. A multiple of 4.
    epochs, learning_rate, patience, validation_fraction, random_state
        As for ``FineTunedClassifier``.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    history_ : dict of lists
        For each epoch, the learning rate and the mean squared errors ``loss`` and ``val_loss``.
    state_ : dict of arrays
        The weights.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> images = make_phantoms(2, n_slices=1, random_state=0).images
    >>> CAEFeatures(image_size=32, epochs=1).fit_transform(images).shape
    (2, 1024)
    """

    _algorithms = ("autoencoder",)
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TrainedEstimator._parameter_constraints,
        "grid": [COUNT, None],
        "image_size": [IMAGE_SIZE],
    }

    def __init__(
        self,
        *,
        grid: int | None = None,
        image_size: int = 224,
        epochs: int = 10,
        learning_rate: float = 1e-3,
        patience: int = 10,
        validation_fraction: float = 0.1,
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
        self.grid = grid
        self.image_size = image_size
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn to reconstruct the images. Validation keeps ``groups``, or patients, whole."""
        slices = self._start_fit(X)
        if self.image_size % 4:
            raise ValueError(f"image_size={self.image_size} must be a multiple of 4.")
        groups = groups_or_patients(groups, slices)
        (feed,) = self._feeds(slices, [Pixels(self.image_size)])
        with self._training() as (trainer, random):
            split = self._hold_out(np.zeros(len(slices), int), groups, random)
            self.state_, self.history_ = fit_on_patches(
                Autoencoder(), lambda patches: (patches, patches), feed, split, trainer, random
            )
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> np.ndarray:
        """Fit, and give the training images' columns."""
        return self.fit(X, y, groups)._columns(X)

    def _run(self, X: Any, what: str | int) -> np.ndarray:
        slices = self._new_images(X)
        job = self._job(_Output(self.state_, self.image_size, what))
        slices = crop_to_head(slices) if what == "rings" else slices
        large = what in ("image", "latent")
        return self._extract(slices, [replace(job, cache=False) if large else job])[0]

    def _columns(self, X: Any) -> np.ndarray:
        return self._run(X, "rings" if self.grid is None else int(self.grid))

    def transform(self, X: Any) -> np.ndarray:
        """Give each channel's statistics in each ring, or its mean in each cell of the grid."""
        return self._columns(X)

    def encode(self, X: Any) -> np.ndarray:
        """Give the whole latent, channels last: (n, 56, 56, 64) at the default size."""
        return self._run(X, "latent").transpose(0, 2, 3, 1)

    def reconstruct(self, X: Any) -> np.ndarray:
        """Give the copy of each resized image: (n, size, size), and a last axis for sequences."""
        copies = self._run(X, "image")
        return copies[:, 0] if copies.shape[1] == 1 else copies.transpose(0, 2, 3, 1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names ``cae_<channel>_ring<0 to 3>_<statistic>``.

        With a ``grid`` they are ``cae_<channel>_<row>_<column>``.
        """
        check_is_fitted(self)
        if self.grid is None:
            places = [f"ring{ring}_{name}" for ring in RINGS for name in STATISTICS]
        else:
            places = [f"{row}_{column}" for row, column in np.ndindex(self.grid, self.grid)]
        names = [f"cae_{channel}_{place}" for channel in range(CHANNELS) for place in places]
        return np.array(names_by_sequence(names, self.sequences_), object)
