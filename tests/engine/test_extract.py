import os

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_info

import hybridfeat as hf
from hybridfeat.engine import _cache as cache
from hybridfeat.engine import remembering
from hybridfeat.engine._extract import stream
from tests.helpers import TinyNet, picture, save, tiny_deep, tiny_hybrid


@pytest.fixture
def files(tmp_path):
    return [save(tmp_path / f"{i:02}.png", picture(i)) for i in range(12)]


def search(data, grid, **options):
    model = Pipeline([("features", tiny_hybrid()), ("classifier", hf.SVMClassifier())])
    grid = GridSearchCV(model, grid, cv=StratifiedGroupKFold(2), error_score="raise", **options)
    return grid.fit(data.images, data.target, groups=data.groups)


def test_a_search_decodes_and_computes_each_image_once(phantoms, decodes):
    TinyNet.batches.clear()
    search(phantoms, {"classifier__sigma": [0.5, 1, 2]})
    assert len(decodes) == sum(TinyNet.batches) == len(phantoms)


def test_a_grid_over_backbones_scores_the_same_in_two_processes(phantoms):
    grid = {"features__deep__backbone": [TinyNet(1), TinyNet(2)]}
    scores = [
        search(phantoms, grid, n_jobs=n, scoring="neg_log_loss").cv_results_["mean_test_score"]
        for n in (1, 2)
    ]
    assert scores[0][0] != scores[0][1]
    assert_allclose(*scores, rtol=1e-2)


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_changed_pixel_or_parameter_is_never_answered_from_the_cache(tmp_path, on_disk):
    model = hf.DWTFeatures(image_size=32, cache=tmp_path / "cache" if on_disk else True)
    pixels = picture()
    path = save(tmp_path / "a.bmp", pixels)
    stamps = path.stat()
    for change in [{}, {}, {"wavelet": "haar"}, {"image_size": 64}, {}]:
        before = model.transform([pixels, path])
        if not change:
            pixels[0, :1] += 100
            os.utime(save(path, pixels), ns=(stamps.st_atime_ns, stamps.st_mtime_ns))
        after = model.set_params(**change).transform([pixels, path])
        assert (before != after).any(axis=1).all()
        assert_allclose(after[0], after[1], atol=1e-5)


def test_a_changed_module_is_never_answered_from_the_cache(files):
    model = tiny_deep()
    before = model.transform(files)
    model.backbone.conv.bias.data += 1
    biased = model.transform(files)
    model.backbone.norm.eps = 1.0
    assert not np.allclose(before, biased)
    assert not np.allclose(biased, model.transform(files))
    assert model.backbone.training


def test_results_do_not_alias_the_cache(files):
    expected = tiny_deep().transform(files).copy()
    tiny_deep().transform(files)[:] = 0
    assert_array_equal(tiny_deep().transform(files), expected)


def test_the_memory_cache_is_bounded_and_can_be_off(files, decodes, monkeypatch):
    for _ in range(2):
        tiny_deep(cache=False).transform(files)
    assert len(decodes) == 24
    monkeypatch.setattr(cache, "_memory", cache.LRUCache(2000, cache._memory.getsizeof))
    assert tiny_deep().transform(files).shape == (12, 8)
    assert len(cache._memory) == 3


def test_work_before_a_bad_file_is_kept(files, decodes):
    files[-1].write_bytes(b"")
    with pytest.raises(OSError, match=r"11\.png"):
        tiny_deep(batch_size=4).transform(files)
    decodes.clear()
    save(files[-1], picture(11))
    assert len(tiny_deep().transform(files)) == 12
    assert len(decodes) == 4


def test_the_batch_is_halved_when_memory_runs_out(files):
    expected = tiny_deep().transform(files)
    model = tiny_deep(batch_size=12, n_jobs=1)
    TinyNet.batches.clear()
    assert_allclose(
        model.set_params(backbone=TinyNet(most=4)).transform(files), expected, atol=1e-6
    )
    assert TinyNet.batches == [3] * 4
    with pytest.raises(torch.OutOfMemoryError):
        model.set_params(backbone=TinyNet(most=0)).transform(files)


def test_blank_images_share_one_pass_of_the_network():
    images = [np.full((40, 40), 7), picture(0), np.zeros((32, 50)), picture(1), np.ones((9, 9))]
    model = tiny_deep(cache=False, n_jobs=1, batch_size=8)
    one_by_one = np.vstack([model.transform([image]) for image in images])
    TinyNet.batches.clear()
    assert_allclose(model.transform(images), one_by_one, atol=1e-6)
    assert sum(TinyNet.batches) == 3


def test_global_settings_are_restored(files):
    def settings():
        threads = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return (
            threads,
            torch.get_num_threads(),
            torch.backends.cudnn.allow_tf32,
            torch.get_rng_state().tolist(),
        )

    model = hf.DeepFeatures("resnet18", weights="random", image_size=32)
    model.transform(files[:1])
    before = settings()
    model.set_params(random_state=5).transform(files)
    assert settings() == before
    assert torch.is_grad_enabled()


def test_progress_is_shown_on_request(files, capsys):
    tiny_deep(cache=False).transform(files)
    assert not capsys.readouterr().err
    tiny_deep(cache=False, verbose=True).transform(files)
    assert "/12" in capsys.readouterr().err


@pytest.mark.parametrize(
    "params",
    [
        {"device": "tpu"},
        {"device": "cuda:99"},
        {"precision": "half"},
        {"batch_size": 0},
        {"n_jobs": 0},
        {"cache": 3.5},
    ],
)
def test_a_bad_setting_is_named(files, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        hf.DWTFeatures(**params).transform(files)


def test_what_a_modules_code_captures_is_part_of_its_key(files):
    def wrapping(network, activation):
        class Wrapper(torch.nn.Module):
            def forward(self, x):
                return activation(network(x))

        return hf.DeepFeatures(Wrapper(), image_size=32).transform(files).tobytes()

    networks = TinyNet(0).eval().requires_grad_(False), TinyNet(1).eval().requires_grad_(False)
    assert len({wrapping(n, a) for n in networks for a in (torch.tanh, torch.sigmoid)}) == 4


def test_a_stream_recomputes_only_what_does_not_fit(files, monkeypatch, decodes):
    monkeypatch.setattr(cache, "_memory", cache.LRUCache(9 * (512 + 32), cache._memory.getsizeof))
    for _ in range(3):
        list(
            stream(
                [hf.Slice(file) for file in files], [tiny_deep().job()], 1, n_jobs=1, verbose=False
            )
        )
    assert len(decodes) == 12 + 3 + 3


def test_without_a_cache_a_block_can_remember_for_itself(files, decodes):
    model = tiny_deep(cache=False)
    with remembering():
        first = model.transform(files)
        with remembering():
            assert_array_equal(model.transform(files), first)
    assert len(decodes) == 12
    assert not cache._memory
    model.transform(files)
    assert len(decodes) == 24
