"""Time hybridfeat and its peers in turn, on the same input, with no cache and all the cores.

Each side runs in a process of its own. Imports and the loading of a network are timed for neither.
The peers need ``pip install -e ".[bench]"``.
"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import numpy as np
import peers
import psutil
import torch
from common import timed
from joblib.externals.loky import get_reusable_executor
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

import hybridfeat as hf


def deep(name, weights, device="cpu"):
    return hf.DeepFeatures(name, weights=weights, device=device, cache=False).transform


def texture(device="cpu"):
    return hf.TextureFeatures(device=device, cache=False).transform


def svm(y, folds):
    return lambda X: hf.SVMClassifierCV(cv=folds).fit(X, y).cv_results_["mean_test_score"]


def study(y, folds, sample):
    model = hf.make_recipe("hybrid", backbone="vgg16", classifier=hf.SVMClassifierCV(cv=folds))
    model[0].set_params(device="cpu").fit(sample), hf.clear_cache()
    return lambda paths: model.fit(paths, y)[-1].cv_results_["mean_test_score"]


def finetune(weights, y, views, epochs):
    model = hf.FineTunedClassifier(
        "vgg16", weights=weights, n_views=views, epochs=epochs, device="cpu"
    )
    model.set_params(patience=epochs, validation_fraction=0, crop=False)
    clone(model).set_params(epochs=1).fit(np.random.rand(2, 32, 32), [0, 1])  # loads the network

    def run(paths):
        state = model.fit(paths, y).state_
        trained = [v.size for k, v in state.items() if k.endswith(("weight", "bias"))]
        return np.array([len(model.history_["epoch"]), sum(trained)])

    return run


def in_child(setup, arguments, items, per_image):
    run, one = setup(*arguments), None
    if per_image:
        run(items[: max(2, len(items) // 8)])
        one = min(timed(run, items[:1])[1] for _ in range(3))
    result, seconds = timed(run, items)
    get_reusable_executor().shutdown()
    return result, seconds, one


def measure(side, items, per_image):
    """Give the result, the seconds for all and for one image, and the peak memory in MB."""
    setup, *arguments = side
    peak = 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        task = pool.submit(in_child, setup, arguments, items, per_image)
        while not wait([task], 0.2).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in psutil.Process().children(True)))
    return *task.result(), peak / 2**20


def contest(work, items, ours, rivals, tolerance, per_image=True):
    """Print a row for each rival. A peer that lacks leading columns is compared on the others."""
    result, seconds, one, memory = measure(ours, items, per_image)
    for name, rival in rivals.items():
        expected, peer, peer_one, peer_memory = measure(rival, items, per_image)
        difference = result[..., -expected.shape[-1] :] - expected
        error = np.linalg.norm(difference) / np.linalg.norm(expected)
        single = f"{peer_one / one:.1f}" if per_image else "-"
        print(
            f"| {work}, {len(items):,} | {name} | {seconds:.2f} | {peer:.2f} | {peer / seconds:.2f} | {single} "
            f"| {error:.0e}{'' if error <= tolerance else ' DISAGREE'} | {memory:.0f} / {peer_memory:.0f} |",
            flush=True,
        )


def pictures(folder, count, suffix="png"):
    """Write phantoms that span 0 to 255, so that both sides see the same input."""
    images = hf.make_phantoms(min(count, 64), n_slices=1, size=224, random_state=1).images
    paths = [str(folder / f"{i}.{suffix}") for i in range(count)]
    for i, path in enumerate(paths):
        pixels = np.roll(np.asarray(images[i % len(images)]), i // len(images), 0)
        Image.fromarray(np.uint8(255 * pixels)).save(path)
    return paths


def random_weights(name, folder):
    torch.manual_seed(0)
    model = peers.timm_model(name)
    for key, value in model.state_dict().items():
        if key.endswith(
            ("bn3.weight", "gamma")
        ):  # these start at zero, and would mute whole blocks
            value.fill_(0.2)
    torch.save(model.state_dict(), path := str(folder / f"{name}.pth"))
    return path


def backbone_rows(name, folder, options):
    paths, weights = pictures(folder, options.images), random_weights(name, folder)
    onnx, sample = peers.export_onnx(name, weights), paths[:8]
    rivals = {"ONNX Runtime": (peers.onnx_runtime, onnx, sample)}
    if name == "vgg19":
        rivals["OpenVINO"] = peers.open_vino, onnx, sample
        rivals["timm, batches of 32"] = peers.plain_timm, name, weights, sample, (32,)
        rivals["timm, best batch size"] = peers.plain_timm, name, weights, sample, (1, 2, 4, 8)
    contest(f"{name} features", paths, (deep, name, weights), rivals, 1e-4)


def texture_rows(_name, folder, options):
    rivals = {
        "PyWavelets, curvelets and SciPy: all 199": (peers.texture, True),
        "PyWavelets and curvelets: their 161": (peers.texture, False),
    }
    contest("199 texture features", pictures(folder, 32 * options.images), (texture,), rivals, 1e-4)


def svm_rows(_name, _folder, _options):
    """Three overlapping classes, in columns whose variances fall as those after PCA do."""
    random = np.random.default_rng(0)
    y, spread = random.integers(3, size=3000), np.arange(1, 1224) ** -0.5
    X = (random.normal(size=(3000, 1223)) + 0.35 * random.normal(size=(3, 1223))[y]) * spread
    folds = list(StratifiedKFold(10).split(X, y))
    rivals = {"GridSearchCV(SVC)": (peers.svm, y, folds)}
    X /= X.var(0).sum() ** 0.5
    contest("18 sigmas x 10 folds", X, (svm, y, folds), rivals, 1e-3, per_image=False)


def study_rows(_name, _folder, options):
    if not options.data:
        return print("| Cheng study | not measured: no --data | | | | | | |")
    data = hf.load_dataset(Path(options.data, "cheng"))
    paths, y = list(data.frame["path"]), data.target
    shared = y, list(StratifiedGroupKFold(10).split(paths, y, data.groups)), paths[:8]
    rivals = {"timm, PyWavelets, curvelets, GridSearchCV": (peers.study, *shared)}
    contest("Cheng study with VGG16", paths, (study, *shared), rivals, 2e-2, per_image=False)


def finetune_rows(_name, folder, options):
    paths, defaults = pictures(folder, options.images), hf.FineTunedClassifier()
    y = np.arange(len(paths)) % 2
    shared = random_weights("vgg16", folder), y, defaults.n_views, defaults.epochs
    work = f"Fine-tuning VGG16, {defaults.n_views} views, {defaults.epochs} epochs"
    contest(work, paths, (finetune, *shared), {"torch loop": (peers.finetune, *shared)}, 0, False)


def gpu_rows(_name, folder, options):
    if not torch.cuda.is_available():
        return print("| VGG19 and texture on a GPU | not measured: no GPU | | | | | | |")
    paths, weights = pictures(folder, 128 * options.images, "jpg"), random_weights("vgg19", folder)
    arrays = np.stack([np.asarray(Image.open(path)) for path in paths])
    rivals = {"timm with a DataLoader": (peers.data_loader, "vgg19", weights)}
    for source, items in {"arrays": arrays, "JPEG": paths}.items():
        contest(
            f"vgg19 on a GPU, from {source}", items, (deep, "vgg19", weights, "cuda"), rivals, 2e-2
        )
    contest("texture on a GPU", arrays, (texture, "cuda"), {"our CPU path": (texture,)}, 2e-3)


if __name__ == "__main__":
    parts = dict.fromkeys(["vgg19", "resnet50", "dinov2"], backbone_rows)
    parts |= {"texture": texture_rows, "svm": svm_rows, "finetune": finetune_rows}
    parts |= {"study": study_rows, "gpu": gpu_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--images", type=int, default=64, help="for the networks on a CPU")
    parser.add_argument("--data", default=os.environ.get("HYBRIDFEAT_DATA"), help="holds cheng/")
    options = parser.parse_args()
    print(
        "| Work, images | Peer | Ours, s | Peer, s | Ratio | For one image | Difference | Peak MB, ours / peer |"
    )
    print("|---" * 8 + "|")
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](name, Path(temporary), options)
