"""The training loop that all networks share."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.optim.swa_utils import AveragedModel
from tqdm.auto import tqdm

from ._device import Runtime, seeded
from ._hardware import BatchLimit

Batch = tuple[Tensor, Tensor]  # inputs and targets
# Gives named values of each row of a batch, from the outputs and the targets. One is "loss".
Measure = Callable[[Tensor, Tensor], dict[str, Tensor]]
History = dict[str, list[float]]
State = dict[str, np.ndarray]

_NORM_BATCHES = 8


def state_of(network: nn.Module) -> State:
    """Give a network's weights as arrays, which load on any machine."""
    return {
        name: value.detach().cpu().numpy().copy() for name, value in network.state_dict().items()
    }


def restored(make: Callable[[], nn.Module], state: State, device: torch.device) -> nn.Module:
    """Rebuild a trained network, frozen, without drawing from the user's random numbers."""
    with seeded(0):
        network = make()
    network.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    return network.eval().requires_grad_(False).to(device)


@torch.no_grad()
def _renew_statistics(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Measure batch norm's statistics anew: those of other weights do not fit averaged ones."""
    layers: list[Any] = [layer for layer in network.train().modules() if layer.training]
    norms = [layer for layer in layers if hasattr(layer, "momentum")]
    network.eval()
    for count, inputs in enumerate(batches if norms else (), 1):
        for layer in norms:
            layer.train().momentum = 1 / count
        network(inputs)
    network.eval()


@dataclass(frozen=True)
class Trainer:
    """Adam, with the rate halved on a plateau and early stopping.

    What is validated and kept is the running mean of the weights over about one epoch, which is
    steadier than the weights after any one step. A batch that does not fit in the device's memory
    is run in parts, whose gradients add up to one step.
    """

    epochs: int
    learning_rate: float
    patience: int
    runtime: Runtime
    verbose: bool

    def fit(
        self,
        network: nn.Module,
        measure: Measure,
        steps: int,
        training: Callable[[int], Iterable[Batch]],
        validation: Callable[[], Iterable[Batch]] | None,
    ) -> tuple[State, History]:
        """Train on ``training(epoch)``, which has ``steps`` batches. Give the best weights.

        They are those of the least validation loss or, without validation, training loss.
        """
        device, narrow = self.runtime.device, self.runtime.training_type()
        optimiser = torch.optim.Adam(
            network.to(device).parameters(), self.learning_rate, fused=True
        )
        plateau = ReduceLROnPlateau(
            optimiser, factor=0.5, patience=math.ceil(self.patience / 2) - 1, threshold=0
        )
        scaler = torch.amp.GradScaler(device.type, enabled=narrow == torch.float16)
        # The first steps count for more, so that the mean soon forgets the random start.
        averaged = AveragedModel(
            network,
            avg_fn=lambda old, new, done: old.lerp_(new, max(1 / steps, 4 / (int(done) + 4))),
        )
        mean = averaged.module.eval().requires_grad_(False)
        latest: deque[Tensor] = deque(maxlen=_NORM_BATCHES)
        history: History = {}
        best, least, stale = state_of(mean), math.inf, 0

        limit = BatchLimit()

        def learn(inputs: Tensor, targets: Tensor) -> dict[str, float]:
            def gradients(size: int) -> dict[str, float]:
                optimiser.zero_grad()  # An attempt that ran out of memory may have left some.
                return self._sums(network, measure, (inputs, targets), size, scaler)

            sums = limit.run(gradients, len(inputs))
            scaler.step(optimiser)
            scaler.update()
            averaged.update_parameters(network)
            latest.append(inputs[: limit.most].to(device).float())
            bar.update()
            return sums

        @torch.no_grad()
        def validate(inputs: Tensor, targets: Tensor) -> dict[str, float]:
            return limit.run(partial(self._sums, mean, measure, (inputs, targets)), len(inputs))

        with tqdm(total=self.epochs * steps, disable=not self.verbose, leave=False) as bar:
            for epoch in range(self.epochs):
                record = {"epoch": epoch + 1, "learning_rate": optimiser.param_groups[0]["lr"]}
                network.train()
                record |= self._means(learn, training(epoch))
                _renew_statistics(mean, latest)
                if validation:
                    held = self._means(validate, validation())
                    record |= {f"val_{name}": value for name, value in held.items()}
                elif not mean(latest[-1][:2]).isfinite().all():
                    raise self._diverged()
                for name, value in record.items():
                    history.setdefault(name, []).append(value)
                bar.set_postfix(record)
                if (loss := record.get("val_loss", record["loss"])) < least:
                    best, least, stale = state_of(mean), loss, 0
                elif (stale := stale + 1) == self.patience:
                    break
                plateau.step(loss)
        return best, history

    def _diverged(self) -> ValueError:
        return ValueError(
            "The loss is not finite: training diverged. Lower learning_rate="
            f'{self.learning_rate}, or use precision="float32".'
        )

    def _sums(
        self,
        network: nn.Module,
        measure: Measure,
        batch: Batch,
        size: int,
        scaler: torch.amp.GradScaler | None = None,
    ) -> dict[str, float]:
        """Sum each measure over a batch, ``size`` rows at a time. With a scaler, also backprop."""
        sums: Counter[str] = Counter()
        device, dtype = self.runtime.device, self.runtime.training_type()
        for inputs, targets in zip(*(tensor.split(size) for tensor in batch), strict=True):
            with torch.set_grad_enabled(scaler is not None):
                with torch.autocast(device.type, dtype, enabled=dtype is not None):
                    outputs = network(inputs.to(device).float())
                values = measure(outputs.float(), targets.to(device))
                if scaler:
                    scaler.scale(values["loss"].sum() / len(batch[0])).backward()
            sums.update({name: value.sum().item() for name, value in values.items()})
        return dict(sums)

    def _means(
        self, step: Callable[[Tensor, Tensor], dict[str, float]], batches: Iterable[Batch]
    ) -> dict[str, float]:
        """Take a step on each batch, and give the mean of each measure over all rows."""
        sums: Counter[str] = Counter()
        count = 0
        for inputs, targets in batches:
            sums.update(step(inputs, targets))
            count += len(inputs)
            if not math.isfinite(sums["loss"]):
                raise self._diverged()
        return {name: total / count for name, total in sums.items()}
