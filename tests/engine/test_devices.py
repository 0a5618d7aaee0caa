"""The choice of a device and its arithmetic, and the way to feed it. The CPU plays the GPU."""

import threading

import numpy as np
import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from numpy.testing import assert_allclose
from torch import nn

import hybridfeat as hf
from hybridfeat.deep import Backbone, _weights, layer_maps, to_half
from hybridfeat.deep._maps import NetworkExtractor
from hybridfeat.engine import Extractor, Job, Pixels, Runtime, Trainer, _extract, extract, stream
from hybridfeat.engine._device import computing, half_if_accurate
from hybridfeat.engine._hardware import CPU, resolve_device
from tests.helpers import TinyNet, picture, relative_error, tiny_deep

PROBE = torch.rand(2, 64, generator=torch.Generator().manual_seed(0))
RECENT = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120", "compute_120"]


def plug_in(monkeypatch, capability, builds=RECENT):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: builds)


@pytest.mark.parametrize(
    ("capability", "builds"),
    [((7, 5), RECENT), ((8, 9), RECENT), ((13, 0), RECENT), ((9, 4), ["gfx942"])],
)
def test_a_gpu_with_kernels_is_chosen(monkeypatch, capability, builds):
    plug_in(monkeypatch, capability, builds)
    assert resolve_device("auto").type == "cuda"


@pytest.mark.parametrize("capability", [(6, 0), (7, 0), (11, 0)])
def test_a_gpu_without_kernels_is_named_and_left_alone(monkeypatch, capability):
    plug_in(monkeypatch, capability)
    message = "no kernels.*{}.{}".format(*capability)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{message}"):
        assert np.isfinite(tiny_deep().transform([picture()])).all()
    with pytest.raises(ValueError, match=message):
        resolve_device("cuda")


def test_mps_is_used_on_request_and_for_networks_alone(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ValueError, match="no such GPU"):
        resolve_device("mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert resolve_device("auto") == CPU
    assert tiny_deep(device="mps").job().runtime == Runtime(torch.device("mps"))
    assert hf.DWTFeatures(device="mps").job() == hf.DWTFeatures(device="cpu").job()


def test_pixels_make_no_trip_to_the_gpu(monkeypatch):
    plug_in(monkeypatch, (8, 0))
    assert hf.CapsNetClassifier()._job(Pixels(32)).runtime.device == CPU


def copied(x):
    return (x @ torch.eye(64)).float()


def test_float16_is_kept_at_the_error_of_pretrained_networks():
    def rough(x):
        return copied(x + 20) - 20

    assert 5e-3 < relative_error(half_if_accurate(rough, PROBE)(PROBE), PROBE) < 1.5e-2


def test_float16_is_kept_for_pretrained_dinov2():
    place = "timm/vit_small_patch14_dinov2.lvd142m"
    if not try_to_load_from_cache(place, "model.safetensors", revision=_weights._REVISIONS[place]):
        pytest.skip("the weights have not been downloaded")
    backbone, layers = Backbone.find("dinov2", "pretrained", 0, 42), ("blocks.8",)
    maps, probe = layer_maps(backbone, layers, Runtime(CPU)), NetworkExtractor.probe(backbone)
    chosen = half_if_accurate(lambda images: maps(images)[0][0], probe[:1])
    assert 1e-4 < relative_error(chosen(probe[1:2]), maps(probe[1:2])[0][0]) < 2e-2


def test_tf32_stands_in_where_float16_is_wrong():
    switches, seen = (torch.backends.cudnn.conv, torch.backends.cuda.matmul), []

    def cancelling(x):
        seen.append({switch.fp32_precision for switch in switches})
        return copied(x + 500) - 500

    with computing(1):
        assert_allclose(half_if_accurate(cancelling, PROBE)(PROBE), PROBE, atol=1e-4)
        cancelling(PROBE)
    assert seen == [{"ieee"}, {"ieee"}, {"tf32"}, {"ieee"}]


def test_only_an_image_that_overflows_is_redone_also_in_stored_maps():
    def stored(x):
        return to_half((x[:, :1] @ torch.full((1, 64), 1000.0)).float() / 1000)

    fast, images = half_if_accurate(stored, PROBE), torch.stack([PROBE[0], 1000 * PROBE[1]])
    assert torch.equal(fast(images)[1], stored(images)[1])
    assert torch.equal(fast(images)[0], fast(PROBE)[0])
    assert to_half(torch.tensor([1e6, -np.inf])).tolist() == [65504, -np.inf]


class Means(Extractor):
    """Gives each image's mean. It notes its batches and threads, and calls a hook before each."""

    size = 32

    def __init__(self, hook=lambda images: None):
        self.batches, self.threads, self.hook = [], set(), hook
        self.name = str(np.random.default_rng().integers(2**62))

    def identity(self):
        return self.name

    def build(self, runtime):
        def run(images):
            self.hook(images)
            self.batches.append(len(images))
            self.threads.add(threading.current_thread())
            return images.mean((2, 3))

        return run


@pytest.fixture
def images(monkeypatch):
    """Give 40 images, and have jobs with batches of 16 fed as a GPU is."""
    monkeypatch.setattr(_extract, "_is_on_gpu", lambda job: job.batch_size == 16)
    return [hf.Slice(picture(seed, (32, 32))) for seed in range(40)]


def job(extractor, batch_size=16):
    return Job(extractor, Runtime(CPU), batch_size, False)


@pytest.mark.parametrize("n_jobs", [1, 16])
def test_a_gpu_gets_whole_batches_while_cpu_jobs_keep_their_threads(images, n_jobs):
    on_gpu, on_cpu = Means(), Means()
    expected = [[np.asarray(image).mean()] for image in images]
    for table in extract(images, [job(on_gpu), job(on_cpu, 4)], n_jobs=n_jobs):
        assert_allclose(table, expected, rtol=1e-5)
    assert on_gpu.batches == [16, 16, 8]
    assert on_gpu.threads == {threading.current_thread()}
    assert on_gpu.threads.isdisjoint(on_cpu.threads)


def test_the_next_chunk_is_decoded_while_a_gpu_computes(images):
    decoded = threading.Semaphore(0)

    def wait_for_two_chunks(_):
        assert on_gpu.batches or all(decoded.acquire(timeout=60) for _ in range(32))

    on_gpu, counter = Means(wait_for_two_chunks), Means(lambda batch: decoded.release(len(batch)))
    chunks = stream(images, [job(on_gpu), job(counter, 4)], 16, n_jobs=16, verbose=False)
    assert [row for rows, _ in chunks for row in rows] == list(range(40))
    assert on_gpu.batches == [16, 16, 8]


def test_a_bad_file_or_an_early_end_leaves_no_decoding_behind(images, tmp_path):
    before = set(threading.enumerate())
    (tmp_path / "empty.png").touch()
    with pytest.raises(OSError, match="empty"):
        extract([*images, hf.Slice(tmp_path / "empty.png")], [job(Means())], n_jobs=4)
    chunks = stream(images, [job(Means())], 16, n_jobs=4, verbose=False)
    next(chunks), chunks.close()
    assert not [t for t in set(threading.enumerate()) - before if "Pool" in t.name]


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError, RuntimeError("MPS backend out of memory")]
)
def test_a_halved_batch_is_remembered(images, error):
    tried = []

    def room_for_five(batch):
        tried.append(len(batch))
        if len(batch) > 5:
            raise error

    extractor = Means(room_for_five)
    for _ in range(2):
        extract(images[:16], [job(extractor)])
    assert tried == [16, 8, *[4] * 8]


def test_training_in_parts_takes_the_same_steps():
    x = torch.rand(12, 3, 8, 8, generator=torch.Generator().manual_seed(0))

    def fit(most):
        network = TinyNet(most=most)
        network.norm = nn.Identity()  # Batch norm would see the parts.
        return Trainer(2, 0.01, 4, Runtime(CPU), False).fit(
            network,
            lambda maps, targets: {"loss": (maps.mean((1, 2, 3)) - targets).square()},
            2,
            lambda _: [(x, x[:, 0, 0, 0]), (x[:7], x[:7, 0, 0, 0])],
            lambda: [(x, x[:, 0, 0, 0])],
        )

    (whole, whole_history), (parts, history) = fit(12), fit(4)
    assert_allclose(parts["conv.weight"], whole["conv.weight"], atol=1e-5)
    assert_allclose(history["val_loss"], whole_history["val_loss"], rtol=1e-4)
    with pytest.raises(torch.OutOfMemoryError):
        fit(0)
