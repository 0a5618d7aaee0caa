"""Agreement with the CPU where there is a GPU; device placement, on fake tensors, where not."""

import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch._subclasses.fake_tensor import FakeTensorMode

import hybridfeat as hf
from hybridfeat.classifiers import _cae_vgg
from hybridfeat.classifiers._cae_vgg import _adapter, _Latent, _Reconstructed
from hybridfeat.deep._autoencoder import Autoencoder
from hybridfeat.deep._backbone import Backbone
from hybridfeat.deep._cae import _Output
from hybridfeat.engine import Runtime
from hybridfeat.engine._augment import DRAWS, augment
from hybridfeat.engine._training import restored, state_of
from hybridfeat.lesion._attention import Head, Projection

needs_gpu = pytest.mark.usefixtures("gpu")
# Fake tensors would stay in the caches of filters, and spoil the tests on a real GPU.
needs_no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="the real tests cover this")
CUDA = torch.device("cuda", 0)
SMALL = {"weights": "random", "image_size": 64}
TRAINED = [
    hf.FineTunedClassifier("vgg11", epochs=2, **SMALL),
    hf.CAEVGGClassifier("vgg11", epochs=2, cae_epochs=1, **SMALL),
    hf.CapsNetClassifier(epochs=2, image_size=64),
    hf.CAEFeatures(epochs=2, image_size=64),
    hf.LesionFeatures("resnet18", epochs=2, **SMALL),
]


@needs_gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 2e-3), ("float32", 1e-4)])
@pytest.mark.parametrize("backbone", ["vgg19", "resnet50", "dinov2", None])
def test_the_gpu_agrees_with_the_cpu(phantoms, backbone, precision, tolerance):
    model = hf.DeepFeatures(backbone, weights="random") if backbone else hf.TextureFeatures()
    cpu = model.set_params(device="cpu", precision="float32").transform(phantoms.images[:8])
    gpu = model.set_params(device="cuda", precision=precision).transform(phantoms.images[:8])
    assert (np.linalg.norm(gpu - cpu, axis=1) < tolerance * np.linalg.norm(cpu, axis=1)).all()


@needs_gpu
@pytest.mark.parametrize("model", TRAINED, ids=lambda model: type(model).__name__)
def test_a_model_trained_on_the_gpu_agrees_on_the_cpu(phantoms, model):
    model = clone(model).set_params(device="cuda").fit(phantoms.images, phantoms.target)
    content = pickle.dumps(model)
    assert b"torch.storage" not in content
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    gpu, cpu = (
        getattr(pickle.loads(content).set_params(device=device), method)(phantoms.images)
        for device in ("cuda", "cpu")
    )
    assert np.linalg.norm(gpu - cpu) < 2e-2 * np.linalg.norm(cpu)


def fitted(number, **params):
    model = clone(TRAINED[number]).set_params(epochs=1, **params)
    return model.fit(hf.make_phantoms(2, n_slices=1, random_state=0).images, [0, 1])


def extractors():
    front = fitted(0, n_views=1)._input()
    stages = state_of(Autoencoder()), state_of(_adapter())
    lesion = [job.extractor for job in fitted(4)._frozen(texture=True).jobs]
    return {
        "vgg": hf.DeepFeatures("vgg11", **SMALL)._extractor(),
        "vit": hf.DeepFeatures("test_vit", **SMALL)._extractor(),
        "texture": hf.TextureFeatures(image_size=64)._extractor(),
        "front": front,
        "rings": _Output(stages[0], 32, "rings"),
        "latent": _Latent(front.backbone, front.layers, *stages),
        "patch maps": lesion[0],
        "texture cells": lesion[1],
    }


@pytest.fixture
def fake_gpu(monkeypatch):
    """Give a mode in which modules can move to a GPU that is not there."""
    if torch.__version__ < "2.14":
        pytest.skip("the fake tensors of older versions call the CUDA driver")
    mode = FakeTensorMode(allow_non_fake_inputs=True)

    def move(module, *target, **options):
        for layer in module.modules() if target == (CUDA,) else ():
            for tensors in (layer._parameters, layer._buffers):
                tensors |= {k: v.detach().to(CUDA) for k, v in tensors.items() if v is not None}
        return module

    monkeypatch.setattr(torch.nn.Module, "to", move)
    return mode


@needs_no_gpu
def test_extractors_keep_everything_on_the_device(fake_gpu, monkeypatch):
    load = Backbone.load
    for name, extractor in extractors().items():
        if hasattr(extractor, "backbone"):  # weights cannot be drawn on fake tensors
            network = load(extractor.backbone)
            monkeypatch.setattr(Backbone, "load", lambda *_, n=network, **__: n)
        with fake_gpu, torch.no_grad():
            images = torch.empty(2, 1, extractor.size, extractor.size, device=CUDA)
            assert extractor.build(Runtime(CUDA))(images).device == CUDA, name


@needs_no_gpu
def test_a_gpu_reconstructs_a_whole_batch_at_once(fake_gpu, monkeypatch):
    front, sizes = fitted(0, n_views=1)._input(), []
    extractor = _Reconstructed(front.backbone, front.layers, state_of(Autoencoder()))
    monkeypatch.setattr(Autoencoder, "forward", lambda _, x: sizes.append(len(x)) or x)
    monkeypatch.setattr(_cae_vgg, "restored", lambda *_, built=Autoencoder(): built)  # noqa: B008
    with fake_gpu:
        extractor.entry(None, CUDA)(torch.empty(16, 1, 64, 64, device=CUDA))
    assert sizes == [16]


@needs_no_gpu
def test_trained_networks_keep_everything_on_the_device(fake_gpu):
    capsules, tail = (
        fitted(2)._network(3),
        fitted(0, n_views=1, precision="float32")._network(3),
    )
    head = restored(lambda: Head(8, 2), state_of(Head(8, 2)), torch.device("cpu"))
    projection = Projection.fit(torch.rand(50, 8))
    with fake_gpu, torch.no_grad():
        images = augment(torch.empty(4, 1, 64, 64, device=CUDA), torch.rand(4, DRAWS))
        labels = torch.zeros(4, dtype=torch.long, device=CUDA)
        outputs = [
            TRAINED[2]._loss(capsules.to(CUDA)(images), labels),
            tail.to(CUDA)(torch.empty(4, 512, 4, 4, device=CUDA)),
            head.to(CUDA)(projection(torch.empty(4, 4, 4, 8, device=CUDA)))[0],
        ]
    assert all(output.device == CUDA for output in outputs)
