import numpy as np
import pytest
import torch
from torch import nn

from hybridfeat.engine import Runtime
from hybridfeat.engine._augment import augment
from hybridfeat.engine._training import Trainer, restored

CPU = torch.device("cpu")
X = torch.linspace(-1, 1, 16)[:, None]


def line():
    layer = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


def squared(outputs, targets):
    return {"loss": (outputs - targets).square()[:, 0]}


def fit(held, *, epochs=40, rate=0.05, slope=2.0, precision="auto"):
    trainer = Trainer(epochs, rate, 4, Runtime.choose(CPU, precision), False)
    validation = None if held is None else lambda: [(X, held * X)]
    return trainer.fit(line(), squared, 2, lambda _: [(X, slope * X)] * 2, validation)


def test_it_stops_early_halves_the_rate_and_restores_the_best_weights():
    state, history = fit(1.0)  # on its way to a slope of 2, the line passes the validation's 1
    best = np.argmin(history["val_loss"])
    assert len(history["epoch"]) == best + 5 < 40
    assert history["learning_rate"] == [0.05] * (best + 3) + [0.025] * 2
    loss = squared(restored(line, state, CPU)(X), X)["loss"].mean().item()
    assert loss == pytest.approx(history["val_loss"][best])
    assert state["weight"].item() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
def test_without_validation_the_training_loss_is_watched(precision):
    state, history = fit(None, precision=precision)
    assert "val_loss" not in history
    assert state["weight"].item() == pytest.approx(2, abs=0.15)


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(ValueError, match=r"not finite.*learning_rate"):
        fit(1.0, slope=np.inf)


def centre(images):
    grid = torch.linspace(-1, 1, 65)[:-1] + 1 / 64
    mass = images[:, 0] / images.sum((1, 2, 3))[:, None, None]
    return torch.stack([mass.sum(1) @ grid, mass.sum(2) @ grid], 1)


def test_each_draw_moves_a_spot_as_stated():
    spot = torch.zeros(5, 1, 64, 64)
    spot[..., 30:34, 46:50] = 1  # at x = 0.5, y = 0
    draws = torch.full((5, 5), 0.5)
    draws[1, 0], draws[2, 1], draws[3, 2], draws[4, 4] = 1, 1, 1, 0
    angle = np.radians(15)
    turned = [0.5 * np.cos(angle), -0.5 * np.sin(angle)]
    expected = [[0.5, 0], turned, [0.5 / 1.1, 0], [0.4, 0], [-0.5, 0]]
    np.testing.assert_allclose(centre(augment(spot, draws)), expected, atol=0.005)
