import os
from pathlib import Path

import matplotlib
import pytest

import hybridfeat as hf

matplotlib.use("Agg")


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
