"""Time hybridfeat and its peers in turn, on the same input, with no cache and all the cores.

Each side runs in a process of its own. Imports and the loading of a network are timed for neither.
The peers need ``pip install -e ".[bench]"``.
"""

# Each side's process imports this file, so the large libraries are imported where they are used.
import argparse
import importlib.util
import os
import tempfile
from pathlib import Path

import numpy as np
import peers
from contest import HEADER, contest
from PIL import Image

import hybridfeat as hf


def deep(name, weights, device="cpu", size=None):
    return hf.DeepFeatures(
        name, weights=weights, image_size=size, device=device, cache=False
    ).transform


def texture(device="cpu", size=224):
    return hf.TextureFeatures(image_size=size, device=device, cache=False).transform


def svm(y, folds):
    search = hf.SVMClassifierCV(cv=folds)
    return lambda X: search.fit(X, y).cv_results_["mean_test_score"]


def study(y, folds, sample):
    model = hf.make_recipe("hybrid", backbone="vgg16", classifier=hf.SVMClassifierCV(cv=folds))
    model[0].set_params(device="cpu").fit(sample)  # This loads the network.

    def run(paths):
        hf.clear_cache()
        return model.fit(paths, y)[-1].cv_results_["mean_test_score"]

    return run


def finetune(weights, y, views, epochs):
    model = hf.FineTunedClassifier("vgg16", weights=weights, n_views=views, device="cpu")
    model.set_params(epochs=1, patience=epochs, validation_fraction=0, crop=False)
    model.fit(np.random.rand(2, 32, 32), [0, 1]).set_params(
        epochs=epochs
    )  # This loads the network.

    def run(paths):
        hf.clear_cache()
        state = model.fit(paths, y).state_
        trained = [v.size for k, v in state.items() if k.endswith(("weight", "bias"))]
        return np.array([len(model.history_["epoch"]), sum(trained)])

    return run


def pictures(folder, count, suffix="png", size=224):
    """Write phantoms that span 0 to 255, so that both sides see the same input."""
    images = hf.make_phantoms(min(count, 64), n_slices=1, size=size, random_state=1).images
    paths = [str(folder / f"{i}.{suffix}") for i in range(count)]
    for i, path in enumerate(paths):
        pixels = np.roll(np.asarray(images[i % len(images)]), i // len(images), 0)
        Image.fromarray(np.uint8(255 * pixels)).save(path)
    return paths


def random_weights(name, folder):
    """Give timm's name for a backbone, and a file of random weights for it."""
    import torch
    import torch_peers

    from hybridfeat.deep._backbone import ALIASES

    torch.manual_seed(0)
    model = torch_peers.timm_model(full_name := ALIASES.get(name, name))
    for key, value in model.state_dict().items():
        if key.endswith(("bn3.weight", "gamma")):  # These start at zero, and would mute blocks.
            value.fill_(0.2)
    torch.save(model.state_dict(), path := str(folder / f"{name}.pth"))
    return full_name, path


def backbone_rows(name, folder, options):
    import torch_peers

    paths, network = pictures(folder, options.images), random_weights(name, folder)
    onnx = torch_peers.export_onnx(*network)
    for items, amount in [(paths, f"{len(paths)} images"), (paths[:1], "one image")]:
        rivals = {
            "ONNX Runtime": (peers.onnx_runtime, onnx, items[:16]),
            "OpenVINO": (peers.open_vino, onnx, items[:16]),
            "timm, its best batch size": (torch_peers.plain_timm, *network, items[:8]),
        }
        contest(f"{name} features, {amount}", items, (deep, *network), rivals, 1e-4)


def texture_rows(_name, folder, options):
    from hybridfeat.texture._contourlet import _filters

    filters, steps = zip(*(g for scale in _filters((224, 224), (4, 8)) for g in scale), strict=True)
    np.savez(
        file := folder / "filters.npz", *(f.astype(np.complex64) for f in filters), steps=steps
    )
    rivals = {
        "PyWavelets and curvelets: their 161": (peers.texture,),
        "The same and SciPy: all 199": (peers.texture, file),
    }
    paths = pictures(folder, 32 * options.images)
    for items, amount in [(paths, f"{len(paths):,} images"), (paths[:1], "one image")]:
        contest(f"199 texture features, {amount}", items, (texture,), rivals, 1e-4)


def svm_rows(_name, _folder, options):
    """Three overlapping classes, in columns whose variances fall as those after PCA do."""
    from sklearn.model_selection import StratifiedKFold

    random = np.random.default_rng(0)
    y, spread = random.integers(3, size=options.rows), np.arange(1, 1224) ** -0.5
    X = (random.normal(size=(len(y), 1223)) + 0.35 * random.normal(size=(3, 1223))[y]) * spread
    X /= X.var(0).sum() ** 0.5
    folds = list(StratifiedKFold(10).split(X, y))
    rivals = {"SVC on a precomputed kernel": (peers.precomputed_search, y, folds)}
    if importlib.util.find_spec("sklearnex"):  # It exists for x86 processors only.
        rivals["scikit-learn-intelex, its own threads"] = peers.grid_search, y, folds, True, None
        rivals["scikit-learn-intelex, a process a core"] = peers.grid_search, y, folds, True, -1
    rivals["GridSearchCV(SVC())"] = peers.grid_search, y, folds
    work = f"18 sigmas x 10 folds, {len(y):,} x 1223"
    contest(work, X, (svm, y, folds), rivals, 2e-3, warm_up=False)


def study_rows(_name, _folder, options):
    import torch_peers
    from sklearn.model_selection import StratifiedGroupKFold

    if not options.data:
        return print("| Cheng study | not measured: no --data | | | | | | |")
    data = hf.load_dataset(Path(options.data, "cheng"))
    paths, y = list(data.frame["path"]), data.target
    shared = y, list(StratifiedGroupKFold(10).split(paths, y, data.groups)), paths[:8]
    rivals = {"timm, PyWavelets, curvelets, a precomputed kernel": (torch_peers.study, *shared)}
    contest("Cheng study with VGG16", paths, (study, *shared), rivals, 2e-2, warm_up=False)


def finetune_rows(_name, folder, options):
    import torch_peers

    paths, defaults = pictures(folder, options.images), hf.FineTunedClassifier()
    y = np.arange(len(paths)) % 2
    shared = random_weights("vgg16", folder)[1], y, defaults.n_views, defaults.epochs
    work = f"Fine-tuning VGG16: {len(paths)} images, {defaults.n_views} views, {defaults.epochs} epochs"
    rivals = {"torch, with the frozen layers cached": (torch_peers.finetune, *shared)}
    contest(work, paths, (finetune, *shared), rivals, 0, warm_up=False)


def gpu_rows(_name, folder, options):
    import torch

    if torch.cuda.is_available():
        compare_on_device("cuda", "vgg19", pictures(folder, 128 * options.images, "jpg"), folder)
    else:
        print("| VGG19 and texture on a GPU | not measured: no GPU | | | | | | |")


def compare_on_device(device, name, paths, folder):
    """Time a backbone and the texture features on a device, at the size of the pictures."""
    import torch_peers

    arrays = np.stack([np.asarray(Image.open(path)) for path in paths])
    shared = *random_weights(name, folder), device, arrays.shape[-1]
    rivals = {"timm in float16, with a DataLoader": (torch_peers.data_loader, *shared)}
    for source, items in {"arrays": arrays, "JPEG files": paths}.items():
        contest(
            f"{name} on {device}, {len(items):,} {source}", items, (deep, *shared), rivals, 4e-2
        )
    rivals = {"our CPU path": (texture, "cpu", arrays.shape[-1])}
    contest(f"texture on {device}", arrays, (texture, *shared[2:]), rivals, 2e-3)


if __name__ == "__main__":
    parts = dict.fromkeys(["vgg19", "resnet50", "dinov2"], backbone_rows)
    parts |= {"texture": texture_rows, "svm": svm_rows, "finetune": finetune_rows}
    parts |= {"study": study_rows, "gpu": gpu_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--images", type=int, default=64, help="for the networks on a CPU")
    parser.add_argument("--rows", type=int, default=3000, help="for the SVM")
    parser.add_argument("--data", default=os.environ.get("HYBRIDFEAT_DATA"), help="holds cheng/")
    options = parser.parse_args()
    print(HEADER)
    for name in options.only:
        with tempfile.TemporaryDirectory() as temporary:
            parts[name](name, Path(temporary), options)
