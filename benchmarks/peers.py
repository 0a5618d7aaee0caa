"""The alternatives that ``speed.py`` times. Each function sets up, and returns what is timed."""

import functools
import os
import time

import numpy as np
import pywt
import scipy.fft
import timm
import torch
from common import VGGMeans, read_grey, scaled, timm_loop
from curvelets.numpy import UDCT
from joblib import Parallel, cpu_count, delayed
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn
from torch.utils.data import DataLoader

from hybridfeat.deep._backbone import ALIASES
from hybridfeat.engine._augment import DRAWS, augment
from hybridfeat.texture._contourlet import _filters

SIGMAS = np.arange(2, 20) / 10


class MapMeans(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, images):
        maps = self.model.forward_features(scaled(images))
        return maps.mean((2, 3)) if maps.ndim == 4 else maps[:, 1:].mean(1)


def timm_model(name, weights=None):
    options = {"img_size": 224} if name == "dinov2" else {}
    model = timm.create_model(ALIASES[name], pretrained=weights == "pretrained", **options).eval()
    if weights not in (None, "pretrained"):
        model.load_state_dict(torch.load(weights))
    return model


def network(name, weights):
    return (VGGMeans if name.startswith("vgg") else MapMeans)(timm_model(name, weights)).eval()


def fastest(candidates, sample):
    """Choose the setting that is quickest on a sample, after a first call to warm it up."""

    def seconds(run):
        run(sample[:1])
        start = time.perf_counter()
        run(sample)
        return time.perf_counter() - start

    return min(candidates, key=seconds)


def plain_timm(name, weights, sample, batch_sizes):
    model = network(name, weights)
    runs = [functools.partial(timm_loop, model, batch_size=size) for size in batch_sizes]
    return fastest(runs, sample) if len(runs) > 1 else runs[0]


def export_onnx(name, weights):
    path, batch = f"{weights}.onnx", torch.export.Dim("batch")
    example = (torch.rand(2, 1, 224, 224),)
    torch.onnx.export(
        network(name, weights), example, path, dynamic_shapes=[{0: batch}], verbose=False
    )
    return path


def onnx_runtime(file, sample):
    import onnxruntime

    def setting(batch_size, streams):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count() // streams
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

        def batch(paths):
            return session.run(None, {"images": read_grey(paths).numpy()})[0]

        def run(paths):
            tasks = (
                delayed(batch)(paths[i : i + batch_size]) for i in range(0, len(paths), batch_size)
            )
            return np.vstack(Parallel(streams, backend="threading")(tasks))

        return run

    return fastest(
        [setting(1, 1), setting(8, 1), setting(1, cpu_count()), setting(4, cpu_count())], sample
    )


def open_vino(file, sample):
    os.environ["CI"] = "true"  # turns its telemetry off
    import openvino

    def setting(hint):
        model = openvino.Core().read_model(file)
        model.reshape([1, 1, 224, 224])
        options = {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
        queue = openvino.AsyncInferQueue(openvino.Core().compile_model(model, "CPU", options))

        def run(paths):
            rows = {}
            queue.set_callback(lambda done, i: rows.update({i: done.output_tensors[0].data.copy()}))
            for i, path in enumerate(paths):
                queue.start_async(read_grey([path]).numpy(), i)
            queue.wait_all()
            return np.vstack([rows[i] for i in range(len(paths))])

        return run

    return fastest([setting("LATENCY"), setting("THROUGHPUT")], sample)


def data_loader(name, weights):
    """The plain loop on a GPU, from files or from 8-bit arrays."""
    model = network(name, weights).cuda()

    def run(items):
        files = not isinstance(items, np.ndarray)
        options = {
            "collate_fn": read_grey,
            "num_workers": cpu_count(),
            "multiprocessing_context": "fork",
        }
        loader = DataLoader(items, 128, pin_memory=True, **(options if files else {}))
        with torch.inference_mode():
            batches = (batch.cuda(non_blocking=True) for batch in loader)
            rows = [model(batch if files else batch[:, None] / 255) for batch in batches]
        return torch.cat(rows).cpu().numpy()

    return run


def statistics(bands):
    """The four statistics of each of a stack of bands."""
    p = np.abs(bands).reshape(len(bands), -1) ** 2 + np.float32(1e-8)
    mean = p.mean(1)
    entropy = np.log(mean) - (p * np.log(p)).mean(1) / mean
    return np.stack(
        [np.log(np.sqrt(p).mean(1)), np.log(mean) / 2, entropy, np.log((p * p).mean(1) / mean**2)],
        1,
    )


@functools.cache
def banks():
    udct = UDCT((224, 224), angular_wedges_config=np.array([[3, 3], [6, 6], [6, 6]]))
    groups = [(f.astype(np.complex64), step) for s in _filters((224, 224), (4, 8)) for f, step in s]
    return udct, groups


def texture_of(image, contourlets):
    """PyWavelets and curvelets. No library has contourlets: those are SciPy's FFT on our filters."""
    udct, groups = banks()
    columns = []
    spectrum = scipy.fft.fft2(image) if contourlets else None
    for number, (filters, (a, b)) in enumerate(groups if contourlets else ()):
        folded = (spectrum * filters).reshape(-1, a, 224 // a, b, 224 // b).mean((1, 3))
        values = statistics(scipy.fft.ifft2(folded).real)
        columns.append(values[:, :3] if number else values[:, [0, 2]])
    low, *scales = udct.forward(image)
    columns.append(statistics(np.stack(low[0]))[:, 1])
    columns += [statistics(np.stack(cone)) for scale in scales for cone in scale]
    low, *scales = pywt.wavedec2(image, "db4", "periodization", 3)
    columns += [statistics(np.stack(bands)) for bands in ([low], *scales)]
    return np.concatenate([column.ravel() for column in columns])


def textures_of(paths, contourlets):
    return [texture_of(read_grey([path]).numpy()[0, 0], contourlets) for path in paths]


def texture(contourlets):
    def run(paths):
        tasks = (
            delayed(textures_of)(paths[i : i + 16], contourlets) for i in range(0, len(paths), 16)
        )
        return np.vstack(Parallel(-1 if len(paths) > 16 else 1)(tasks))

    return run


def grid_search(X, y, folds):
    search = GridSearchCV(SVC(C=10), {"gamma": 0.5 / SIGMAS**2}, cv=folds, n_jobs=-1)
    return search.fit(X, y).cv_results_["mean_test_score"]


def svm(y, folds):
    return lambda X: grid_search(X, y, folds)


def study(y, folds, sample):
    deep = plain_timm("vgg16", "pretrained", sample, (1, 4))

    def run(paths):
        table = np.hstack([deep(paths), texture(contourlets=False)(paths)])
        return grid_search(StandardScaler().fit_transform(table) / table.shape[1] ** 0.5, y, folds)

    return run


def finetune(weights, y, views, epochs):
    """Train VGG16's last block and the same head. The frozen blocks run in each epoch."""
    layers = timm_model("vgg16", weights).features
    frozen, pooled = layers[:24], [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    dense = [
        nn.Linear(512, 4096),
        nn.ReLU(),
        nn.Dropout(),
        nn.Linear(4096, 1024),
        nn.ReLU(),
        nn.Dropout(),
    ]
    trained = nn.Sequential(layers[24:], *pooled, *dense, nn.Linear(1024, 2))

    def run(paths):
        images, labels = read_grey(paths), torch.tensor(y)
        seen = [images, *(augment(images, torch.rand(len(y), DRAWS)) for _ in range(views - 1))]
        optimiser = torch.optim.Adam(trained.parameters(), 1e-4, fused=True)
        for epoch in range(epochs):
            for rows in torch.randperm(len(y)).split(32):
                with torch.no_grad():
                    maps = frozen(scaled(seen[epoch % views][rows]))
                nn.functional.cross_entropy(trained(maps), labels[rows]).backward()
                optimiser.step()
                optimiser.zero_grad()
        return np.array([epochs, sum(weight.numel() for weight in trained.parameters())])

    return run
