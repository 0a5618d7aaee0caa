"""Run GridSearchCV over sigma on the whole VGG16 hybrid pipeline on Cheng, and account for its time."""

import collections
import time

import numpy as np
from common import accuracy, parser, run, timed
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import Pipeline

import hybridfeat as hf
from hybridfeat.engine import _extract as extract
from hybridfeat.fusion import _hybrid

seconds, counts = collections.Counter(), collections.defaultdict(list)


def watch(owner, method, name, count=lambda *_: 1):
    original = getattr(owner, method)

    def watched(*args, **kwargs):
        start = time.perf_counter()
        result = original(*args, **kwargs)
        seconds[name] += time.perf_counter() - start
        counts[name].append(count(*args))
        return result

    setattr(owner, method, watched)


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    watch(hf.Slice, "stored", "decoded")
    watch(
        extract._Table,
        "_run",
        "network",
        lambda table, images: len(images) * hasattr(table.job.extractor, "backbone"),
    )
    watch(extract._Extraction, "finish", "extraction")
    watch(_hybrid, "extract_blocks", "features")
    for owner, methods, name in [
        (hf.SerialFusion, "fit transform", "PCA"),
        (hf.SVMClassifier, "fit predict", "SVM"),
    ]:
        for method in methods.split():
            watch(owner, method, name)

    data = hf.load_dataset(options.data / "cheng/manifest.csv")
    features = hf.HybridFeatures(hf.DeepFeatures("vgg16"), cache=options.cache)
    model = Pipeline([("features", features), ("classifier", hf.SVMClassifier())])
    search = GridSearchCV(
        model, {"classifier__sigma": [s / 10 for s in range(2, 20)]}, cv=StratifiedGroupKFold(10)
    )
    _, total = timed(search.fit, data.images, data.target, groups=data.groups)
    print(f"{data.summary}: {search.best_params_}, accuracy {search.best_score_:.1%}")
    print(f"Decoded {sum(counts['decoded'])}; through the network {sum(counts['network'])}")
    seconds["look-ups"] = seconds["features"] - seconds["extraction"]
    print(
        f"Total {total:.0f} s:",
        ", ".join(f"{k} {seconds[k]:.0f} s" for k in ("extraction", "look-ups", "PCA", "SVM")),
    )
    table = search.best_estimator_["features"].transform(data.images)
    print(f"Features {table.shape}, finite: {np.isfinite(table).all()}")
    recipe = hf.make_recipe("hybrid", backbone="vgg16", cache=options.cache)
    print("The hybrid recipe on the official folds:", accuracy(run(recipe, data, "fold")))
