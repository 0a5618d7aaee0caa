"""Measure what the rounding of float16 does to predictions, which sets a GPU's tolerance for it.

This imitates float16 on the CPU: the weights, inputs and outputs of each convolution and dense layer
are rounded. An SVM is fitted on exact features of Cheng's slices, and then given the rounded ones of
held-out patients. The last rows stretch the same errors to the tolerance.
"""

import copy

import numpy as np
from common import parser
from sklearn.pipeline import make_pipeline
from torch import nn

import hybridfeat as hf
from hybridfeat.deep import Backbone
from hybridfeat.engine._device import _HALF_TOLERANCE


def rounding(network):
    """Give a copy of a network that rounds as mixed precision does."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.half().float()
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].half().float())
            layer.register_forward_hook(lambda _, __, output: output.half().float())
    return network


def compare(name, data):
    """Print a row for the rounding as it is, and one for the rounding at the tolerance."""
    network = Backbone.find(name, "pretrained", 0, None).load()
    exact, rounded = (
        hf.DeepFeatures(module, device="cpu", cache=False).transform(data.images)
        for module in (network, rounding(network))
    )
    errors = np.linalg.norm(rounded - exact, axis=1) / np.linalg.norm(exact, axis=1)
    stretched = exact + (rounded - exact) * (_HALF_TOLERANCE / errors[:, None])
    found, folds = [], data.frame["fold"].to_numpy()
    for fold in np.unique(folds):
        model = make_pipeline(hf.SerialFusion(), hf.SVMClassifier())
        model.fit(exact[folds != fold], data.target[folds != fold])
        found.append([model.predict_proba(X[folds == fold]) for X in (exact, rounded, stretched)])
    reference, *others = map(np.vstack, zip(*found, strict=True))
    for error, probabilities in zip((errors.mean(), _HALF_TOLERANCE), others, strict=True):
        changed = (probabilities.argmax(1) != reference.argmax(1)).sum()
        shifts = np.abs(probabilities - reference).max(1)
        print(
            f"| {name} | {error:.0e} | {changed} of {len(data)} | {shifts.mean():.4f} | {shifts.max():.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--backbones", nargs="+", default=["dinov2", "resnet50"])
    arguments.add_argument("--every", type=int, default=10, help="take one slice in so many")
    options = arguments.parse_args()
    cheng = hf.load_dataset(options.data / "cheng")
    print("| Backbone | Relative error | Labels changed | Mean change of probability | Largest |")
    print("|---" * 5 + "|")
    for backbone in options.backbones:
        compare(backbone, cheng[:: options.every])
