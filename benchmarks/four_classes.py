"""Print the four-class comparison of the autoencoder and capsule papers, for the Sartaj set.

Each model trains on four fifths of the Training folder, with copies kept together, and is scored
on the other fifth and on the Testing folder.
"""

import argparse
import sys
from pathlib import Path

from common import interval
from resume import has_weights, markdown, remembered
from sklearn.model_selection import StratifiedGroupKFold

import hybridfeat as hf


def rows(options):
    """Give each row's title, the paper's accuracy, the backbone, and how to make the model."""
    vgg = "vgg19" if has_weights("vgg19") else "vgg16"
    schedule = {"epochs": options.epochs, "n_views": options.views}
    for inputs, paper in [("latent", 92.39), ("raw", 88.4), ("reconstructed", 90.7)]:
        yield f"cae-vgg, {vgg}, {inputs}", paper, "cae-vgg", vgg, {"inputs": inputs, **schedule}
    yield "capsnet", 95.66, "capsnet", None, {}
    yield "radiomics", 84.3, "radiomics", None, {}
    for backbone, paper in [
        ("resnet50", 89.6),
        ("densenet121", 90.8),
        ("efficientnet_b0", 91.4),
        ("vit", 90.1),
    ]:
        yield f"deep, {backbone} (frozen, with an SVM)", paper, "deep", backbone, {}


def score(model, training, testing):
    copies = hf.find_duplicates(training.images)
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    split = next(folds.split(training.target, training.target, copies))
    inner = hf.evaluate(model, training.images, training.target, cv=[split])
    outer = hf.evaluate_fitted(inner.models[0], testing.images, testing.target, training=training)
    history = getattr(inner.models[0][-1], "history_", {"epoch": []})
    return {
        "held out": inner.metrics.loc["accuracy"].tolist(),
        "f1": inner.metrics.loc["f1", "value"],
        "auc": inner.metrics.loc["auc", "value"],
        "as given": outer.as_given.loc["accuracy"].tolist(),
        "no copies": outer.metrics.loc["accuracy"].tolist(),
        "sizes": [len(split[1]), len(testing), len(testing) - outer.n_leaked],
        "history": history,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds Training and Testing")
    parser.add_argument("--cache", default="hybridfeat-cache", help="keeps features and results")
    parser.add_argument("--epochs", type=int, default=5, help="of cae-vgg")
    parser.add_argument("--views", type=int, default=1, help="of cae-vgg")
    parser.add_argument("--only", default="", help="run the rows whose title holds this text")
    options = parser.parse_args()
    data = hf.load_dataset(options.data)
    training, testing = (hf.load_dataset(options.data / part) for part in ("Training", "Testing"))
    table, lacking, sizes = [], [], [0, 0, 0]
    for title, paper, recipe, backbone, params in rows(options):
        if options.only not in title:
            continue
        if backbone and not has_weights(backbone):
            lacking.append(backbone)
            continue
        model = hf.make_recipe(recipe, backbone=backbone, cache=options.cache, **params)
        r = remembered(options.cache, data, (title, params), score, model, training, testing)
        figures = [interval(*r["held out"]), f"{100 * r['f1']:.1f}", f"{r['auc']:.3f}"]
        figures += [interval(*r["as given"]), interval(*r["no copies"])]
        table.append([title, str(paper), str(len(r["history"]["epoch"]) or "-"), *figures])
        sizes = r["sizes"]
        print(title, r, file=sys.stderr)
    header = ["Model", "Paper (other split)", "Epochs", f"Held out ({sizes[0]})", "Macro F1", "AUC"]
    header += [f"Testing, as given ({sizes[1]})", f"Testing, copies removed ({sizes[2]})"]
    print(markdown(header, table))
    if lacking:
        print(f"\nNot run, for want of weights: {', '.join(lacking)}.")


if __name__ == "__main__":
    main()
