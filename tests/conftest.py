import os
from pathlib import Path

import matplotlib
import pytest
import torch

import hybridfeat as hf

matplotlib.use("Agg")

HAS_GPU, FINDS_GPU = torch.cuda.is_available(), torch.cuda.is_available
VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")


def pytest_xdist_setupnodes():
    """Each of pytest's workers has one core, so it should not start a thread for every core."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def on_the_cpu():
    """Pin device="auto" to the CPU, also in child processes, since tests rest on its arithmetic."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield


@pytest.fixture
def gpu(monkeypatch):
    """Let a test see the machine's GPU, or skip it if there is none."""
    if not HAS_GPU:
        pytest.skip("needs a GPU")
    monkeypatch.setattr(torch.cuda, "is_available", FINDS_GPU)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if VISIBLE_GPUS is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", VISIBLE_GPUS)


@pytest.fixture(autouse=True)
def empty_cache():
    hf.clear_cache()


@pytest.fixture(scope="session")
def phantoms():
    return hf.make_phantoms(16, n_slices=3, size=64, random_state=0)


@pytest.fixture
def decodes(monkeypatch):
    """The slices that were decoded, in order."""
    seen, original = [], hf.Slice.stored

    def stored(self, **options):
        seen.append(self)
        return original(self, **options)

    monkeypatch.setattr(hf.Slice, "stored", stored)
    return seen


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HYBRIDFEAT_DATA"):
        pytest.skip("HYBRIDFEAT_DATA names no folder of real MRI")
    return Path(os.environ["HYBRIDFEAT_DATA"])
