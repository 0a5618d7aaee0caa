import numpy as np
import pytest
import torch

import hybridfeat as hf

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 2e-3), ("float32", 1e-4)])
@pytest.mark.parametrize("backbone", ["vgg19", "resnet50", "dinov2", None])
def test_the_gpu_agrees_with_the_cpu(phantoms, backbone, precision, tolerance):
    model = hf.DeepFeatures(backbone, weights="random") if backbone else hf.TextureFeatures()
    cpu = model.set_params(device="cpu", precision="float32").transform(phantoms.images[:8])
    gpu = model.set_params(device="cuda", precision=precision).transform(phantoms.images[:8])
    assert (np.linalg.norm(gpu - cpu, axis=1) < tolerance * np.linalg.norm(cpu, axis=1)).all()
