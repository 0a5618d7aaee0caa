"""The peers that need no torch. Each sets up, importing only what it uses, and returns what is timed."""

import functools
import os

import numpy as np
from contest import fastest
from joblib import Parallel, cpu_count, delayed
from PIL import Image

SIGMAS = np.arange(2, 20) / 10


def read_pictures(paths, size=224):
    """Give grey pictures as float32 (n, 1, size, size), in [0, 1]."""
    pictures = [Image.open(path).resize((size, size), Image.Resampling.BILINEAR) for path in paths]
    return np.stack(pictures)[:, None].astype(np.float32) / 255


def in_batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def onnx_runtime(file, sample):
    """ONNX Runtime, in the best of several batch sizes and numbers of concurrent calls."""
    import onnxruntime

    def setting(batch_size, streams):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count() // streams
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

        def batch(paths):
            return session.run(None, {"images": read_pictures(paths)})[0]

        def run(paths):
            tasks = map(delayed(batch), in_batches(paths, batch_size))
            return np.vstack(Parallel(streams, backend="threading")(tasks))

        return run

    settings = [(1, 1), (8, 1), (1, cpu_count()), (4, cpu_count())]
    return fastest((setting(*pair) for pair in settings), sample)


def open_vino(file, sample):
    """OpenVINO in float32, with the better of its two hints."""
    os.environ["CI"] = "true"  # This turns its telemetry off.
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
                queue.start_async(read_pictures([path]), i)
            queue.wait_all()
            return np.vstack([rows[i] for i in range(len(paths))])

        return run

    return fastest(map(setting, ["LATENCY", "THROUGHPUT"]), sample)


def statistics(bands):
    """Give the four statistics of each of a stack of bands."""
    p = np.abs(bands).reshape(len(bands), -1) ** 2 + np.float32(1e-8)
    mean = p.mean(1)
    entropy = np.log(mean) - (p * np.log(p)).mean(1) / mean
    return np.stack(
        [np.log(np.sqrt(p).mean(1)), np.log(mean) / 2, entropy, np.log((p * p).mean(1) / mean**2)],
        1,
    )


@functools.cache
def banks(filters_file):
    from curvelets.numpy import UDCT

    udct = UDCT((224, 224), angular_wedges_config=np.array([[3, 3], [6, 6], [6, 6]]))
    if not filters_file:
        return udct, []
    with np.load(filters_file) as stored:
        return udct, [(stored[f"arr_{i}"], step) for i, step in enumerate(stored["steps"])]


def texture_of(image, filters_file):
    """PyWavelets and curvelets. No library has contourlets: those are SciPy's FFT on our filters."""
    import pywt
    import scipy.fft

    udct, groups = banks(filters_file)
    columns = []
    spectrum = scipy.fft.fft2(image) if groups else None
    for number, (filters, (a, b)) in enumerate(groups):
        folded = (spectrum * filters).reshape(-1, a, 224 // a, b, 224 // b).mean((1, 3))
        values = statistics(scipy.fft.ifft2(folded).real)
        columns.append(values[:, :3] if number else values[:, [0, 2]])
    low, *scales = udct.forward(image)
    columns.append(statistics(np.stack(low[0]))[:, 1])
    columns += [statistics(np.stack(cone)) for scale in scales for cone in scale]
    low, *scales = pywt.wavedec2(image, "db4", "periodization", 3)
    columns += [statistics(np.stack(bands)) for bands in ([low], *scales)]
    return np.concatenate([column.ravel() for column in columns])


def textures_of(paths, filters_file):
    return [texture_of(image[0], filters_file) for image in read_pictures(paths)]


def texture(filters_file=None):
    """A process for each core. With a file of the contourlet's filters, it gives those columns too."""

    def run(paths):
        tasks = (delayed(textures_of)(part, filters_file) for part in in_batches(paths, 16))
        return np.vstack(Parallel(-1 if len(paths) > 16 else 1)(tasks))

    return run


def grid_search(y, folds, intel=False, n_jobs=-1):
    """``GridSearchCV`` over scikit-learn's ``SVC``, or over that of scikit-learn-intelex."""
    from sklearn.model_selection import GridSearchCV

    if intel:
        from sklearnex.svm import SVC
    else:
        from sklearn.svm import SVC

    search = GridSearchCV(SVC(C=10), {"gamma": 0.5 / SIGMAS**2}, cv=folds, n_jobs=n_jobs)
    return lambda X: search.fit(X, y).cv_results_["mean_test_score"]


def precomputed_search(y, folds):
    """The same search on one matrix of distances, with a thread for each core."""
    from sklearn.metrics.pairwise import euclidean_distances
    from sklearn.model_selection import cross_val_score
    from sklearn.svm import SVC

    def run(X):
        distances = euclidean_distances(X.astype(float), squared=True)

        def kernel(sigma):
            return np.exp(-0.5 / sigma**2 * distances)

        def score(sigma):
            return cross_val_score(
                SVC(C=10, kernel="precomputed"), kernel(sigma), y, cv=folds
            ).mean()

        scores = np.array(Parallel(-1, backend="threading")(map(delayed(score), SIGMAS)))
        SVC(C=10, kernel="precomputed").fit(kernel(SIGMAS[scores.argmax()]), y)
        return scores

    return run
