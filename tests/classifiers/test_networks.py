import copy
import pickle

import numpy as np
import pytest
import timm
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from torch import nn

import hybridfeat as hf
from hybridfeat.classifiers._capsules import drop_capsules, margin_loss, route, squash
from hybridfeat.deep import Front, first_trained_layer, trainable_tail, tune_for_training
from hybridfeat.deep._backbone import Backbone
from hybridfeat.deep._trainable import TrainableWinograd
from hybridfeat.engine import Runtime
from hybridfeat.engine import _cache as cache_module
from tests.helpers import TinyNet, relative_error

CPU = torch.device("cpu")


def split(backbone, n_blocks):
    front = Front(backbone, (first_trained_layer(backbone, n_blocks),))
    return front, *trainable_tail(backbone, n_blocks, 1)


def two_blocks():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Sequential(TinyNet(), nn.Conv2d(8, 16, 3, padding=1), nn.ReLU())


def finetune(**params):
    return hf.FineTunedClassifier(two_blocks(), **{"image_size": 32, "epochs": 2, **params})


def cae_vgg(inputs):
    return hf.CAEVGGClassifier(
        "vgg11", inputs=inputs, weights="random", image_size=32, cae_epochs=1, n_views=1, epochs=4
    ).set_params(batch_size=16)


MODELS = {
    "finetune": finetune(epochs=20, patience=20, batch_size=16, learning_rate=3e-3),
    "latent": cae_vgg("latent").set_params(image_size=64),  # At 32, VGG's last map is one cell.
    "capsnet": hf.CapsNetClassifier(image_size=48, epochs=10, batch_size=16),
    "capsnet, cross-entropy": hf.CapsNetClassifier(
        image_size=48, epochs=10, batch_size=16, loss="cross-entropy"
    ),
}


@pytest.fixture(scope="module")
def halves():
    data = hf.make_phantoms(130, n_slices=1, size=48, random_state=0)
    return data[:100], data[100:]


@pytest.fixture(scope="module", params=MODELS)
def fitted(request, halves):
    train, _ = halves
    return clone(MODELS[request.param]).fit(train.images, train.target, train.groups)


def test_it_learns_phantoms(fitted, halves):
    _, test = halves
    assert fitted.score(test.images, test.target) >= 0.8


def test_an_image_predicts_the_same_alone_and_after_pickling(fitted, halves):
    images = halves[1].images
    together = fitted.predict_proba(images)
    hf.clear_cache()
    assert_allclose(fitted.predict_proba(images[3:4]), together[3:4], atol=1e-3)
    content = pickle.dumps(fitted)
    assert_allclose(pickle.loads(content).predict_proba(images), together, atol=1e-3)
    assert all(isinstance(value, np.ndarray) for value in fitted.state_.values())
    assert_array_equal(fitted.classes_[together.argmax(1)], fitted.predict(images))


def test_heat_maps_cover_the_images(fitted, halves):
    heat = fitted.locate(halves[1].images[:4])
    assert heat.shape == (4, 48, 48)
    assert 0 <= heat.min() < heat.max() <= 1
    assert heat.any((1, 2)).all()
    assert len(hf.plot_history(fitted, metric="accuracy").lines) == 2


@pytest.mark.parametrize("fitted", ["finetune"], indirect=True)
def test_heat_lies_on_the_tumour(fitted, halves):
    model, test = fitted, halves[1]
    assert model.locate(test.images).any((1, 2)).all()
    images = test.images[(test.target == "tumor") & (model.predict(test.images) == "tumor")]
    pairs = zip(model.locate(images), (image.mask for image in images), strict=True)
    assert np.mean([heat[mask].mean() > 2 * heat[~mask].mean() for heat, mask in pairs]) > 0.7


@pytest.mark.parametrize(
    "model",
    [finetune(), hf.CapsNetClassifier(image_size=32, epochs=2)],
    ids=["finetune", "capsnet"],
)
def test_one_seed_gives_one_result_and_a_second_fit_starts_afresh(model, phantoms):
    X, y = phantoms.images, phantoms.target
    before = torch.random.get_rng_state()
    model = clone(model)
    first = model.fit(X, y).predict_proba(X)
    model.fit(X[:20], np.arange(20) % 3)
    assert_array_equal(model.fit(X, y).predict_proba(X), first)
    assert not np.array_equal(model.set_params(random_state=1).fit(X, y).predict_proba(X), first)
    assert torch.equal(torch.random.get_rng_state(), before)


@pytest.mark.parametrize("cache", [True, False])
def test_the_frozen_part_runs_once_for_each_view_and_stays_unchanged(phantoms, cache):
    model = finetune(n_views=3, epochs=7, patience=7, cache=cache)
    original = copy.deepcopy(model.backbone.state_dict())
    model._resolve()  # this passes one probe, to find the blocks
    TinyNet.batches.clear()
    model.fit(phantoms.images, phantoms.target, phantoms.groups)
    held = len(model.validation_rows_)
    assert sum(TinyNet.batches) == held + 3 * (48 - held)  # validation images are not augmented
    assert all(torch.equal(v, original[k]) for k, v in model.backbone.state_dict().items())
    assert model.state_["0.0.weight"].shape == original["1.weight"].shape
    assert not np.array_equal(model.state_["0.0.weight"], original["1.weight"])


def test_validation_keeps_patients_whole_also_inside_evaluate(phantoms):
    X, y, groups = phantoms.images, phantoms.target, phantoms.groups
    result = hf.evaluate(finetune(epochs=1), X, y, groups=groups, cv=2)
    for fold, model in enumerate(result.models):
        patients = groups[result.predictions["fold"] != fold]
        held = model.validation_rows_
        assert len(held) and not set(patients[held]) & set(np.delete(patients, held))


def test_with_views_an_image_and_its_mirror_predict_alike(phantoms):
    model = finetune(crop=False).fit(phantoms.images, phantoms.target)
    image = phantoms.images[3]
    assert_allclose(*model.predict_proba([image, image.turned(4)]), atol=1e-4)


def test_class_weights_shift_the_predictions(phantoms):
    # Each image has both labels, so the weights alone decide. Evidence could outweigh them.
    X, y = phantoms.images.repeat(2), ["normal", "tumor"] * 48
    for favoured in ("normal", "tumor"):
        model = finetune(class_weight={favoured: 100}, learning_rate=1e-3).fit(X, y)
        assert (model.predict(X) == favoured).all()


def test_a_diverged_fit_leaves_no_model(phantoms):
    model = finetune().fit(phantoms.images, phantoms.target)
    with pytest.raises(ValueError, match="not finite"):
        model.set_params(learning_rate=1e30).fit(phantoms.images, phantoms.target)
    with pytest.raises(ValueError, match="not finite"):  # at the last step
        model.set_params(epochs=1, validation_fraction=0).fit(
            phantoms.images[:6], phantoms.target[:6]
        )
    with pytest.raises(NotFittedError):
        model.predict(phantoms.images)


def test_the_three_inputs_differ_and_raw_is_plain_fine_tuning(phantoms):
    X, y = phantoms.images[:12], phantoms.target[:12]
    raw, *others = (
        cae_vgg(inputs).set_params(epochs=1, cae_epochs=1).fit(X, y)
        for inputs in ("raw", "reconstructed", "latent")
    )
    params = {k: v for k, v in raw.get_params().items() if k not in ("inputs", "cae_epochs")}
    expected = hf.FineTunedClassifier(**params).fit(X, y).predict_proba(X)
    assert_array_equal(raw.predict_proba(X), expected)
    assert len({model._input().identity() for model in (raw, *others)}) == 3
    assert not any(np.allclose(model.predict_proba(X), expected) for model in others)
    with pytest.raises(ValueError, match="third block of a VGG"):
        hf.CAEVGGClassifier("resnet18", weights="random").fit(X, y)


@pytest.mark.parametrize("n_blocks", [1, 2])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_efficientnet", "test_convnext"])
def test_front_and_tail_make_up_the_backbone(name, n_blocks):
    network = timm.create_model(name, num_classes=0).eval()
    backbone = Backbone.find(network, "pretrained", 0, 160)
    front, tail, channels = split(backbone, n_blocks)
    images = torch.rand(2, 1, 160, 160)
    with torch.no_grad():
        actual = tail(front.build(Runtime(CPU, tuned=True))(images).float())
        expected = network.forward_features(backbone.scaler(CPU)(images))
    if expected.ndim == 3:
        actual, expected = actual.flatten(2).mT, expected[:, 1:]
    assert channels in actual.shape
    assert relative_error(actual, expected) < 2e-3


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv2d(3, 4, 4, 4), nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, x):
        x = self.first(x)
        return (x + self.last(x)).tanh()


def test_a_backbone_that_cannot_be_cut_runs_whole_and_trains_its_last_block(phantoms):
    network, images = Residual(), torch.rand(2, 1, 32, 32)
    front, tail, _ = split(backbone := Backbone.find(network, "pretrained", 0, 32), 1)
    actual, expected = (
        tail(front.build(Runtime(CPU, tuned=True))(images).float()),
        network(backbone.scaler(CPU)(images)),
    )
    assert relative_error(actual.detach(), expected.detach()) < 2e-3
    model = hf.FineTunedClassifier(network, image_size=32, epochs=1)
    state = model.fit(phantoms.images, phantoms.target).state_
    assert_array_equal(state["0.0.network.first.weight"], network.first.weight.detach())
    assert not np.array_equal(state["0.0.network.last.weight"], network.last.weight.detach())


def test_views_that_outgrow_the_cache_give_a_warning(phantoms, monkeypatch):
    monkeypatch.setattr(cache_module, "MEMORY_BYTES", 100_000)  # one view takes 49,152
    with pytest.warns(UserWarning, match="Name a folder"):
        finetune(epochs=3).fit(phantoms.images, phantoms.target)


def test_too_many_blocks_are_refused(phantoms):
    with pytest.raises(ValueError, match="n_blocks=3, but this backbone has 2"):
        finetune(n_blocks=3).fit(phantoms.images, phantoms.target)


@pytest.mark.parametrize("shape", [(12, 256, 14, 14), (26, 256, 9, 6)])
def test_trainable_winograd_has_the_values_and_gradients_of_conv2d(shape):
    torch.manual_seed(0)
    plain, x = nn.Conv2d(256, 64, 3, padding=1), torch.randn(shape, requires_grad=True)
    tune_for_training(fast := copy.deepcopy(plain))
    assert isinstance(fast, TrainableWinograd)
    outputs = [layer(x) for layer in (fast, plain)]
    gradients = [
        torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])
        for y, layer in zip(outputs, (fast, plain), strict=True)
    ]
    assert not torch.equal(*outputs)
    for actual, expected in [outputs, *zip(*gradients, strict=True)]:
        assert relative_error(actual.detach(), expected.detach()) < 1e-4


def test_squash_has_the_papers_length_and_a_finite_gradient_at_zero():
    assert_allclose(squash(torch.tensor([3.0, 4.0])), np.array([0.6, 0.8]) * 25 / 26, rtol=1e-6)
    zero = torch.zeros(3, 8, requires_grad=True)
    squash(zero).sum().backward()
    assert zero.grad.isfinite().all()


def test_couplings_sum_to_one_over_output_capsules_and_follow_agreement():
    votes = 0.3 * torch.randn(2, 10, 3, 4, generator=torch.Generator().manual_seed(0))
    votes[0, :, 1] = votes[1, :, 2] = 0.5  # each image agrees on another output
    capsules, couplings = route(votes, 3)
    assert_allclose(couplings.sum(2), 1, rtol=1e-6)
    assert couplings.mean(1).argmax(1).tolist() == capsules.norm(dim=2).argmax(1).tolist() == [1, 2]
    assert_allclose(route(votes[:1], 3)[0], capsules[:1], atol=1e-6)


def test_dropout_takes_whole_capsules():
    torch.manual_seed(0)
    kept = drop_capsules(torch.ones(10, 100, 8), 0.25, True) > 0
    assert torch.equal(kept.all(2), kept.any(2))
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.05)
    assert (drop_capsules(torch.ones(1, 100, 8), 0.25, False) == 1).all()


def test_margin_loss():
    lengths = torch.tensor([[0.95, 0.05], [0.5, 0.3]])
    assert_allclose(margin_loss(lengths, torch.tensor([0, 0])), [0, 0.16 + 0.02], atol=1e-7)


def test_an_image_is_described_by_the_mean_of_its_frozen_map(phantoms):
    X, y = phantoms.images[:8], np.arange(8) % 2
    shared = {"weights": "random", "image_size": 32}
    model = hf.FineTunedClassifier("vgg11", epochs=1, n_views=2, crop=False, **shared).fit(X, y)
    expected = hf.DeepFeatures("vgg11", layers="block4", **shared).transform(X)
    assert np.allclose(model.describe(X), expected, rtol=2e-3, atol=1e-4)
    assert np.allclose(model.predict_proba_and_describe(X)[1], model.describe(X))


def test_the_capsule_network_describes_a_blank_and_noise_as_unlike_heads(phantoms):
    model = hf.CapsNetClassifier(epochs=1, image_size=32).fit(phantoms.images, phantoms.target)
    heads = model.describe(phantoms.images)
    strange = model.describe([np.zeros((64, 64)), np.random.default_rng(0).random((64, 64))])
    assert (np.abs(strange - heads.mean(0)) > 4 * heads.std(0)).any(1).all()
