"""The default backbones load without timm, and are what timm and torchvision would give."""

import subprocess
import sys
from dataclasses import replace

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from hybridfeat.deep import Backbone, _backbone, _weights, layer_maps
from hybridfeat.deep._dinov2 import DINOV2, Dinov2
from hybridfeat.engine import Runtime
from tests.helpers import relative_error

CPU = Runtime(torch.device("cpu"))
IMAGES = torch.rand(2, 1, 42, 42, generator=torch.Generator().manual_seed(0))


def stored(model, path):
    """Write a model's weights, with its scales and shifts drawn so that each one matters."""
    random = torch.Generator().manual_seed(0)
    for value in model.state_dict().values():
        if value.ndim == 1:
            value.uniform_(0.2, 1, generator=random)
    save_file(model.state_dict(), path)
    return str(path)


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "dinov2.safetensors"
    return Backbone.find("dinov2", stored(timm.create_model(DINOV2, img_size=70), path), 0, 42)


@torch.no_grad()
def test_our_dinov2_matches_timms_at_another_size(dinov2):
    reference, x = dinov2.load(), dinov2.scaler(CPU.device)(IMAGES)
    assert isinstance(reference, timm.models.VisionTransformer)
    last, (middle,) = reference.forward_intermediates(x, [5])
    (maps, _), (_, token) = layer_maps(dinov2, ("blocks.5", "output"), CPU)(IMAGES)
    assert relative_error(maps, middle) < 1e-6
    assert relative_error(token, last[:, 0]) < 1e-6
    assert len(dinov2.load(("blocks.5",)).blocks) == 6


def test_timm_serves_other_layers_and_refuses_a_wrong_file(dinov2, tmp_path):
    assert not isinstance(dinov2.load(("blocks.0.attn.proj",)), Dinov2)
    save_file({"cls_token": torch.zeros(1)}, tmp_path / "wrong.safetensors")
    with pytest.raises(OSError, match="does not hold them"):
        replace(dinov2, weights=str(tmp_path / "wrong.safetensors")).load(("blocks.0",))


@torch.no_grad()
def test_vgg_with_batch_norm_matches_torchvision(tmp_path):
    model = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["B"], True).eval()
    file = stored(torch.nn.ModuleDict({"features": model}), tmp_path / "vgg.safetensors")
    x = IMAGES.expand(-1, 3, -1, -1)
    assert relative_error(Backbone.find("vgg13_bn", file, 0, 42).load()(x), model(x)) < 1e-6


def test_what_is_known_without_timm_is_what_timm_says(dinov2):
    for name in _weights._ON_THE_HUB:
        assert timm.models.get_pretrained_cfg(name).hf_hub_id == f"timm/{name}"
    for name in set(_backbone._OWN_CONFIGS) - {"alexnet"}:
        ours = {"fixed_input_size": False} | _backbone._IMAGENET | _backbone._OWN_CONFIGS[name]
        assert ours.items() <= vars(timm.models.get_pretrained_cfg(name)).items()
    assert dinov2.middle_layers() == replace(dinov2, model=dinov2.load()).middle_layers()


def test_the_default_backbones_run_without_the_slow_imports(dinov2):
    code = f"""
import sys, torch, hybridfeat as hf
for name, weights in [("dinov2", {dinov2.weights!r}), ("vgg16", "random")]:
    features = hf.DeepFeatures(name, weights=weights, image_size=42, precision="float32")
    features.transform(torch.rand(1, 42, 42).numpy())
print(sorted({{"timm", "torchvision", "sympy", "numba"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
