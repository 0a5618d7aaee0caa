import huggingface_hub
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

import hybridfeat as hf
from hybridfeat.deep import _onednn, _weights
from hybridfeat.deep._winograd import WinogradConv
from hybridfeat.engine import computing
from hybridfeat.engine._job import built
from tests.helpers import TinyNet, picture, relative_error

SMALL = picture(0, (3, 64, 64))


def as_input(images):
    x = torch.from_numpy(images / 255).float()[:, None]
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (x - mean) / std


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["BLAS", "oneDNN"])
def either_library(request, monkeypatch):
    """Each of the two that multiply matrices, whichever suits this processor."""
    if request.param == "oneDNN" and not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    monkeypatch.setattr(_onednn, "is_quicker", lambda: request.param == "oneDNN")
    built.cache_clear()
    hf.clear_cache()
    yield
    built.cache_clear()
    hf.clear_cache()


def test_vgg19_from_a_file_matches_timm(tmp_path):
    model, images = timm.create_model("vgg19").eval(), picture(0, (2, 224, 224))
    save_file(model.state_dict(), tmp_path / "vgg19.safetensors")
    block4 = model.features[:28](as_input(images))
    block5 = model.features[28:](block4)
    features = hf.DeepFeatures(weights=tmp_path / "vgg19.safetensors")
    assert (
        relative_error(
            features.transform(images), torch.cat([block4.mean((2, 3)), block5.mean((2, 3))], 1)
        )
        < 1e-4
    )
    assert features.get_feature_names_out()[[0, -1]].tolist() == [
        "vgg19_block4_0",
        "vgg19_block5_511",
    ]
    assert (
        relative_error(
            features.set_params(layers="fc7").transform(images), model.pre_logits(block5).flatten(1)
        )
        < 1e-4
    )
    with pytest.raises(OSError, match=r"vgg16.*does not hold them"):
        features.set_params(backbone="vgg16", layers=None).transform(images)


def test_alexnet_from_a_file_matches_torchvision(tmp_path):
    model = torchvision.models.alexnet().eval()
    torch.save(
        {f"features.{k}": v for k, v in model.features.state_dict().items()}, tmp_path / "a.pth"
    )
    features = hf.DeepFeatures(
        "alexnet", weights=tmp_path / "a.pth", layers="block3", pool="max", image_size=64
    )
    assert (
        relative_error(features.transform(SMALL), model.features(as_input(SMALL)).amax((2, 3)))
        < 1e-4
    )


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "densenet121", "efficientnet_b0"])
def test_other_backbones_match_timm(tmp_path, name, either_library):
    model = timm.create_model(name, num_classes=4)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            (
                layer.weight.uniform_(0.3, 1),
                layer.bias.normal_(0, 0.1),
                layer.running_var.uniform_(0.5, 2),
            )
    torch.save(model.eval().state_dict(), tmp_path / "a.pth")
    features = hf.DeepFeatures(name, weights=tmp_path / "a.pth", image_size=64).transform(SMALL)
    assert relative_error(features, model.forward_features(as_input(SMALL)).mean((2, 3))) < 1e-4


def test_a_transformers_patches_and_token_match_timm(tmp_path, either_library):
    model, images = (
        timm.create_model("vit_small_patch14_dinov2", img_size=56).eval(),
        SMALL[:, :56, :56],
    )
    torch.save(model.state_dict(), tmp_path / "a.pth")
    tokens = model.forward_features(as_input(images))
    features = hf.DeepFeatures("dinov2", weights=tmp_path / "a.pth", image_size=56)
    assert relative_error(features.transform(images), tokens[:, 1:].mean(1)) < 1e-4
    assert relative_error(features.set_params(pool="token").transform(images), tokens[:, 0]) < 1e-4


@pytest.mark.parametrize(
    ("name", "width"), [("vgg16", 1024), ("resnet101", 2048), ("vit", 768), ("convnext_atto", 320)]
)
def test_features_do_not_depend_on_the_batch(name, width):
    features = hf.DeepFeatures(name, weights="random", image_size=64, cache=False)
    together = features.transform(SMALL)
    assert together.shape == (3, width)
    assert relative_error(features.transform(SMALL[1:2]), together[1:2]) < 1e-5


def test_seeds_precisions_and_changed_files(tmp_path):
    features = hf.DeepFeatures("resnet18", weights="random", image_size=64)
    first = features.transform(SMALL)
    assert relative_error(features.set_params(precision="float32").transform(SMALL), first) < 1e-5
    assert (
        1e-5
        < relative_error(features.set_params(precision="bfloat16").transform(SMALL), first)
        < 0.05
    )
    assert (
        relative_error(
            features.set_params(precision="auto", random_state=1).transform(SMALL), first
        )
        > 0.1
    )
    results = []
    for _ in range(2):
        torch.save(timm.create_model("resnet18").state_dict(), tmp_path / "a.pth")
        results.append(features.set_params(weights=tmp_path / "a.pth").transform(SMALL))
    assert relative_error(*results) > 0.1


def test_layers_after_the_last_wanted_one_do_not_run():
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU(inplace=True), TinyNet(most=0))
    features = hf.DeepFeatures(network, layers=["1", "0"], pool="flatten", image_size=64).transform(
        SMALL
    )
    maps = network[0](as_input(SMALL)).flatten(1)
    assert relative_error(features, torch.cat([maps.relu(), maps], 1)) < 1e-5


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"backbone": "vgg20"}, ValueError, "'vgg20' is not known"),
        ({"weights": "gone.pth"}, OSError, "gone.pth"),
        ({"layers": "block9"}, ValueError, "block9.*block5"),
        ({"layers": []}, ValueError, "layers"),
        ({"pool": "median"}, ValueError, "pool"),
        ({"pool": "token"}, ValueError, "class token"),
    ],
)
def test_a_bad_parameter_is_named(params, error, message):
    with pytest.raises(error, match=message):
        hf.DeepFeatures("vgg16", weights="random", image_size=64).set_params(**params).transform(
            SMALL
        )


def test_weights_that_cannot_be_had_are_not_substituted(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("403 Forbidden")

    monkeypatch.setattr(_weights, "_found", {})
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(OSError, match=r"vgg19.*403 Forbidden.*local file"):
        hf.DeepFeatures().fit(SMALL)


@pytest.mark.parametrize("shape", [(1, 64, 1, 1), (3, 128, 14, 9), (2, 64, 57, 44)])
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_winograd_matches_conv2d(shape, relu, threads, either_library):
    conv, x = nn.Conv2d(shape[1], 192, 3, padding=1, bias=relu), torch.randn(shape)
    with computing(threads):
        actual, pooled = (WinogradConv(conv, relu=relu, pool=pool)(x) for pool in (False, True))
    expected = conv.double()(x.double())
    assert relative_error(actual, expected.relu() if relu else expected) < 1e-5
    if shape[2] > 1:
        assert torch.equal(pooled, nn.functional.max_pool2d(actual, 2))


@pytest.mark.parametrize("layer", ["block1.0", "block1.1", "block2.0", "block2.1", "block2.2"])
def test_a_wanted_layer_is_not_fused_away(layer, either_library):
    features = hf.DeepFeatures("vgg11", weights="random", layers=layer, image_size=32)
    tuned = features.transform(SMALL)
    assert relative_error(tuned, features.set_params(precision="float32").transform(SMALL)) < 1e-5
