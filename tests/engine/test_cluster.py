"""A real local cluster of two worker processes, and processes that share a cache folder."""

import os
import signal
import subprocess
import sys
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hybridfeat as hf
from hybridfeat.cli._app import app
from hybridfeat.engine import _cache as cache
from hybridfeat.engine._device import count_workers
from hybridfeat.engine._job import built
from tests.helpers import TinyNet, picture, save, save_manifest, tiny_deep, tiny_hybrid

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


@pytest.fixture
def paths(tmp_path):
    return [save(tmp_path / f"{i}.png", picture(i)) for i in range(64)]


def images_seen():
    return sum(TinyNet.batches)


def networks_built():
    return len(built.cache)


def forget():
    TinyNet.batches.clear(), built.cache.clear(), hf.clear_cache()


def test_workers_read_the_files_load_a_network_once_and_match_serial(client, paths, decodes):
    client.run(forget)
    with joblib.parallel_config(backend="dask"):
        spread = tiny_deep(batch_size=1).transform(paths)
    assert not decodes
    assert sum(client.run(images_seen).values()) == 64
    assert max(client.run(networks_built).values()) == 1
    assert client.submit(count_workers, None).result() == 2
    assert_allclose(spread, tiny_deep(cache=False).transform(paths), atol=1e-6)


def test_folds_on_workers_match_serial_and_share_one_extraction(client, phantoms):
    model = hf.make_recipe("texture").set_params(features=tiny_hybrid())
    arguments = model, phantoms.images, phantoms.target
    client.run(forget)
    with joblib.parallel_config(backend="dask"):
        spread = hf.evaluate(*arguments, groups=phantoms.groups, cv=4).predictions
    assert sum(client.run(images_seen).values()) == 48
    hf.clear_cache()
    serial = hf.evaluate(*arguments, groups=phantoms.groups, cv=4).predictions
    assert_allclose(spread["proba_tumor"], serial["proba_tumor"], atol=1e-3)


def test_the_command_line_uses_a_scheduler(client, phantoms, tmp_path, decodes):
    manifest, out = save_manifest(tmp_path, phantoms[:8]), tmp_path / "f.npz"
    decodes.clear()
    command = f"extract {manifest} --recipe texture --out {out} --scheduler"
    app([*command.split(), client.scheduler.address], standalone_mode=False)
    assert not decodes
    expected = hf.TextureFeatures().transform(phantoms.images[:8])
    assert_allclose(np.load(out)["features"], expected, atol=1e-4)


def test_a_lone_thread_of_a_cluster_does_the_work(client, paths, decodes, monkeypatch):
    monkeypatch.setattr(client, "ncores", lambda: {"worker": 1})  # as joblib counts them
    with joblib.parallel_config(backend="dask", client=client):
        assert tiny_deep().transform(paths[:4]).shape == (4, 8)
    assert not decodes


class Slow(TinyNet):
    def forward(self, x):
        time.sleep(0.03)
        return super().forward(x)


def test_a_worker_that_is_killed_loses_nothing(client, paths):
    client.run(forget)
    victim, pid = next(iter(client.run(os.getpid).items()))
    killed = threading.Event()

    def kill():
        for _ in range(1000):
            if client.run(images_seen, workers=[victim])[victim]:
                os.kill(pid, signal.SIGKILL)
                return killed.set()
            time.sleep(0.01)

    threading.Thread(target=kill, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        spread = hf.DeepFeatures(Slow(), image_size=32, batch_size=1).transform(paths)
    assert killed.is_set()
    assert_allclose(spread, tiny_deep(cache=False).transform(paths), atol=1e-6)


EXTRACT = """if True:
    import os, sys, hybridfeat as hf
    folder, last, *paths = sys.argv[1:]
    stored = hf.Slice.stored
    hf.Slice.stored = lambda s: os.kill(os.getpid(), 9) if s.path == last else stored(s)
    hf.DWTFeatures(cache=folder, batch_size=4, n_jobs=1).transform(paths)"""


def test_two_processes_share_a_folder_and_their_work_outlives_a_kill(paths, tmp_path, decodes):
    paths, folder = sorted(map(str, paths)), tmp_path / "cache"
    command = [sys.executable, "-c", EXTRACT, folder]
    runs = [subprocess.Popen([*command, paths[42], *paths]) for _ in range(2)]
    assert [run.wait() for run in runs] == [-9, -9]
    empty, flipped, *_ = (
        path for path in folder.rglob("*") if path.is_file() and len(path.name) == 38
    )
    empty.write_bytes(b"")
    flipped.write_bytes(flipped.read_bytes()[:-4] + b"oops")
    resumed = hf.DWTFeatures(cache=folder, batch_size=4).transform(paths)
    assert len(decodes) == 64 - 40 + 2  # ten batches were finished, and two entries are damaged
    assert_allclose(resumed, hf.DWTFeatures(cache=False).transform(paths), atol=1e-5)


def test_only_the_features_that_were_used_are_shared(phantoms):
    hf.DWTFeatures().transform(phantoms.images[:3])
    with cache.recording() as used:
        expected = tiny_deep().transform(phantoms.images[:1])
    assert_array_equal(list(cache.entries(used).values()), expected)
