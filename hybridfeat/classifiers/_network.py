"""The base of the classifiers that train a network on images."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor, nn
from torch.nn import functional as F

from ..engine import (
    CHUNK,
    Batch,
    BatchLimit,
    Extractor,
    Job,
    Locator,
    TrainedEstimator,
    Trainer,
    batches,
    computing,
    count_workers,
    crop_to_head,
    restored,
    stream,
)
from ..folds import Split, check_labels, groups_or_patients
from ..io import Slice


class NetworkClassifier(ClassifierMixin, TrainedEstimator, Locator):
    """Trains, predicts and locates. A subclass gives the network and what it takes in."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **TrainedEstimator._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "crop": ["boolean"],
    }
    _BATCH: ClassVar[int]  # for batch_size="auto"
    predicts_likeliest_class = True
    class_weight: Any
    crop: bool

    @abstractmethod
    def _network(self, n_classes: int) -> nn.Module:
        """Make a network of two parts: from inputs to a map, and from the map to class logits."""

    @abstractmethod
    def _input(self) -> Extractor:
        """Give what turns an image into the network's input."""

    def _resolve(self) -> None:
        """Settle at ``fit`` whatever the parameters leave open."""

    def _views(self, seed: int) -> list[Extractor]:
        """Give the inputs that the epochs take in turn. The first is ``_input()``."""
        return [self._input()]

    def _test_views(self) -> list[Extractor]:
        """Give the inputs whose probabilities are averaged. The first is ``_input()``."""
        return [self._input()]

    def _prepare(
        self, slices: list[Slice], split: Split, trainer: Trainer, random: np.random.Generator
    ) -> None:
        """Learn whatever ``_input`` needs."""

    def _augment(self, inputs: Tensor, random: np.random.Generator) -> Tensor:
        return inputs

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=0.05)

    def _job(self, extractor: Extractor) -> Job:
        job = super()._job(extractor)  # here, batch_size is that of a training step
        return replace(job, batch_size=extractor.batch_size(job.runtime.device))

    def _cropped(self, slices: list[Slice]) -> list[Slice]:
        return crop_to_head(slices) if self.crop else slices

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        return batches(rows, self._BATCH if self.batch_size == "auto" else int(self.batch_size))

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train afresh. The validation split keeps ``groups``, or else patients, whole."""
        slices = self._cropped(self._start_fit(X))
        groups = groups_or_patients(groups, slices)
        self._resolve()
        y = check_labels(y, len(slices))
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has 1 class; a classifier needs at least two.")
        weights = torch.tensor(
            compute_class_weight(self.class_weight, classes=classes, y=y)
        ).float()

        def measure(logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
            loss = self._loss(logits, targets) * weights.to(logits)[targets]
            return {"loss": loss, "accuracy": logits.argmax(1) == targets}

        with self._training() as (trainer, random):
            network = self._network(len(classes))
            fit, held = self._hold_out(labels, groups, random)
            self._prepare(slices, (fit, held), trainer, random)
            feeds = self._feeds(slices, self._views(int(random.integers(2**30))))

            def training(epoch: int) -> Iterator[Batch]:
                feed = feeds[epoch % len(feeds)]
                wanted = fit if epoch % len(feeds) else np.arange(len(y))
                feed.prepare(wanted, trainer.verbose, min(len(feeds), self.epochs))
                for rows in self._batches(random.permutation(fit)):
                    inputs = self._augment(feed(rows).to(trainer.runtime.device).float(), random)
                    yield inputs, torch.from_numpy(labels[rows])

            def validation() -> Iterator[Batch]:
                return ((feeds[0](r), torch.from_numpy(labels[r])) for r in self._batches(held))

            steps = len(self._batches(fit))
            self.state_, self.history_ = trainer.fit(
                network, measure, steps, training, validation if len(held) else None
            )
        self.classes_, self.validation_rows_ = classes, held
        return self

    def _apply(
        self,
        slices: list[Slice],
        views: list[Extractor],
        use: Callable[[Any, list[Tensor]], tuple[Tensor, ...]],
    ) -> list[np.ndarray]:
        """Give the results of ``use(network, inputs)`` by row. It gets a batch of each view."""
        self._validate_params()
        jobs, device = [self._job(view) for view in views], self._runtime().device
        order, results, limit = [], [], BatchLimit()

        def run(tables: list[np.ndarray], size: int) -> list[list[np.ndarray]]:
            found = []
            for part in batches(np.arange(len(tables[0])), size):
                inputs = [torch.from_numpy(table[part]).to(device).float() for table in tables]
                found.append([value.cpu().numpy() for value in use(network, inputs)])
            return found

        with computing(count_workers(self.n_jobs)), torch.no_grad():
            network = restored(lambda: self._network(len(self.classes_)), self.state_, device)
            chunks = stream(slices, jobs, CHUNK, n_jobs=self.n_jobs, verbose=self.verbose)
            for rows, tables in chunks:
                order += rows
                results += limit.run(partial(run, tables), min(self._BATCH, len(rows)))
        return [np.concatenate(parts)[np.argsort(order)] for parts in zip(*results, strict=True)]

    def _summary(self, body: nn.Module, inputs: Tensor, maps: Tensor | None = None) -> Tensor:
        """Give the vectors (n, d) that ``describe`` returns. ``maps`` is ``body(inputs)``."""
        return (body(inputs) if maps is None else maps).mean((2, 3))

    def describe(self, X: Any) -> np.ndarray:
        """Give a summary (n, d) of each image's map, by which unfamiliar images are recognised."""
        slices = self._cropped(self._new_images(X))
        return self._apply(
            slices, [self._input()], lambda network, inputs: (self._summary(network[0], *inputs),)
        )[0]

    def predict_proba_and_describe(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give what ``predict_proba`` and ``describe`` give, from one pass of the network."""

        def both(network: Any, views: list[Tensor]) -> tuple[Tensor, Tensor]:
            body, head = network
            maps = body(torch.cat(views))
            probabilities = head(maps).cpu().double().softmax(1).unflatten(0, (len(views), -1))
            return probabilities.mean(0), self._summary(body, views[0], maps[: len(views[0])])

        slices = self._cropped(self._new_images(X))
        probabilities, described = self._apply(slices, self._test_views(), both)
        return probabilities, described

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give the class probabilities of each image."""
        return self.predict_proba_and_describe(X)[0]

    def predict(self, X: Any) -> np.ndarray:
        """Give the most probable class of each image."""
        winners = self.predict_proba(X).argmax(1)
        return self.classes_[winners]

    def heat_grids(self, X: Any) -> list[tuple[np.ndarray, Slice]]:
        """Map the evidence for each image's predicted class, relative to its own peak."""
        slices = self._cropped(self._new_images(X))
        (grids,) = self._apply(
            slices,
            [self._input()],
            lambda network, inputs: (_evidence(network[1], network[0](*inputs)),),
        )
        return list(zip(grids, slices, strict=True))


def _evidence(head: nn.Module, maps: Tensor) -> Tensor:
    """Multiply the map by the gradient of the winner's lead. After mean pooling, it is Grad-CAM."""
    with torch.enable_grad():
        logits = head(maps.requires_grad_())
        (gradient,) = torch.autograd.grad((logits.amax(1) - logits.mean(1)).sum(), maps)
    heat = (gradient * maps).sum(1)
    heat = (heat - heat.flatten(1).median(1).values[:, None, None]).relu()  # the head has biases
    return heat / heat.amax((1, 2), keepdim=True).clamp_min(torch.finfo(heat.dtype).tiny)
