import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hybridfeat as hf
from hybridfeat.engine import _cache, _memory, compiled_kernel
from tests.helpers import small_recipe


def test_kernels_compile_where_nothing_is_writable(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    def double(x):
        return 2 * x

    with pytest.raises(RuntimeError, match="no locator"):
        numba.njit(cache=True)(double)
    assert compiled_kernel()(double)(2) == 4


@pytest.mark.parametrize("file", ["memory.max", "job/memory.max", "memory/memory.limit_in_bytes"])
def test_memory_follows_a_containers_limit(tmp_path, monkeypatch, file):
    for name, text in {"own": "0::/job/step", "job/step/memory.max": "max", file: "123456"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_memory, "_OWN_GROUPS", tmp_path / "own")
    assert _memory.usable_memory() == 123456


@pytest.mark.parametrize("name", ["texture", "lesion", "capsnet"])
def test_fitting_leaves_numpys_global_generator_alone(phantoms, name):
    model = small_recipe(name)
    model.set_params(**{key: None for key in model.get_params() if key.endswith("random_state")})
    before = np.random.get_state()
    model.fit(phantoms.images[:24], phantoms.target[:24]).predict_proba(phantoms.images[:2])
    assert_array_equal(np.random.get_state()[1], before[1])
    assert np.random.get_state()[2] == before[2]


def test_a_full_cache_costs_no_result(phantoms, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(_cache, "_write", full)
    with pytest.warns(UserWarning, match="Cannot write to the cache.*No space"):
        features = hf.DWTFeatures(cache=tmp_path).transform(phantoms.images)
    assert_array_equal(features, hf.DWTFeatures(cache=False).transform(phantoms.images))
