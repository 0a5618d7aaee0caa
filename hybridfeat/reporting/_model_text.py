"""A fitted model, described in sentences from what it really holds."""

from collections.abc import Callable
from typing import Any

from ..engine import fitted_parts, inner_parts
from ..io import UNNAMED
from ._references import Citations
from ._text import counted, listed

_REGIONS = {
    "given": "in the lesion, as its mask gave it",
    "found": "in the lesion, as found by a model that learned from the training patients' masks",
    "head": "over the whole head",
}
_TRANSFORMS = {
    "TextureFeatures": ("wavelet", "curvelet", "contourlet"),
    "DWTFeatures": ("wavelet",),
    "CurveletFeatures": ("curvelet",),
    "ContourletFeatures": ("contourlet",),
}


def describe_model(models: list[Any], cite: Citations) -> list[str]:
    """Give a sentence or two for each part of the models that the folds fitted."""
    everywhere = [part for model in models for part in fitted_parts(model)]
    sentences, described = [], set()
    for part in fitted_parts(models[0]):
        name = type(part).__name__
        if id(part) in described:
            continue
        if name in _WRITERS:
            alike = [other for other in everywhere if type(other) is type(part)]
            sentences.append(_WRITERS[name](alike, cite))
            if name in ("ScanFeatures", "LesionFeatures"):
                described |= set(map(id, fitted_parts(part)))
        elif hasattr(part, "best_params_"):
            searched = listed(list(part.best_params_))
            sentences.append(f"{name} chose {searched} in inner folds.")
        elif (is_ensemble := hasattr(part, "estimators_")) or not inner_parts(part):
            sentences.append(f"The model used {' '.join(repr(part).split())}.")
            described |= set(map(id, fitted_parts(part))) if is_ensemble else set()
    return list(dict.fromkeys(filter(None, sentences)))


def _network(part: Any, cite: Citations) -> str:
    backbone = part.backbone_
    if not isinstance(name := backbone.model, str):
        return f"the user's network {type(name).__name__}"
    works = [key for key in ("dinov2", "resnet", "vgg") if key in name] + ["timm"] * (
        name != "alexnet"
    )
    kinds = {None: "random weights", "pretrained": "its published weights"}
    weights = kinds.get(backbone.weights, "weights from a local file")
    mark = f" {cite(*works)}" if works else ""
    return f"the network {name}{mark}, with {weights} and an input of {backbone.size} pixels"


def _maps(part: Any, cite: Citations) -> str:
    return f"the frozen maps ({listed(part.layers_)}) of {_network(part, cite)}"


def _texture(names: tuple[str, ...], cite: Citations) -> str:
    return f"statistics of {listed([f'{name} {cite(name)}' for name in names])} sub-bands"


def _sequences(part: Any) -> str:
    names = [name.upper() for name in part.sequences_ if name != UNNAMED]
    return f" ({listed(names)})" if names else ""


def _span(values: list[float]) -> str:
    low, high = (f"{float(f'{value:.3g}'):g}" for value in (min(values), max(values)))
    return low if low == high else f"{low} to {high}"


def _scan(parts: list[Any], cite: Citations) -> str:
    part, sentences = parts[0], []
    writers: dict[str, Callable[[], str]] = {
        "deep": lambda: f"the means of {_maps(part, cite)}",
        "texture": lambda: _texture(_TRANSFORMS["TextureFeatures"], cite),
        "intensity": lambda: (
            "intensity in the region, its core, its rim and its margin, relative to the brain"
        ),
        "shape": lambda: "the region's size, shape and place",
    }
    if part.blocks_:
        regions = " or ".join(dict.fromkeys(_REGIONS[one.region_] for one in parts))
        blocks = "; ".join(writers[block]() for block in part.blocks_)
        sentences.append(
            f"Each scan{_sequences(part)} was measured {regions}. The blocks of features were: "
            f"{blocks}."
        )
    if part.categories_:
        sentences.append(
            f"The clinical columns {listed(list(part.categories_))} were one more block."
        )
    count = len(part.get_feature_names_out())
    sentences.append(f"Gaps in the {count:,} features were filled with training means.")
    if part.fuse:
        sentences.append(
            "The features were standardised, each block was scaled so that its first principal "
            "axis had the same variance, and the blocks were concatenated."
        )
    return " ".join(sentences)


def _lesion(parts: list[Any], cite: Citations) -> str:
    part = parts[0]
    teachers = "labels and masks" if part.n_masks_ else "labels"
    text = (
        f"In each slice{_sequences(part)}, attention heads learned from the training {teachers} "
        f"to find the lesion in {_maps(part, cite)}. "
    )
    if part.scan_map_ and part.scan_map_.in_scan:
        return text + (
            "Their maps were joined with the scan's own intensities into one lesion map, from "
            "which each slice got its score. No test mask was used."
        )
    texture = (
        f" and {_texture(_TRANSFORMS['TextureFeatures'], cite)}" if part.texture_weight else ""
    )
    text += f"The maps{texture} were pooled under that attention. "
    if part.damping_:
        text += "Directions in which mirroring a training image changed its features were damped. "
    return text + "No test mask was used."


def _transform(parts: list[Any], cite: Citations) -> str:
    part = parts[0]
    statistics = _texture(_TRANSFORMS[type(part).__name__], cite)
    return f"Each image{_sequences(part)} gave {len(part.get_feature_names_out()):,} {statistics}."


def _svm(parts: list[Any], cite: Citations) -> str:
    part, is_searched = parts[0], hasattr(parts[0], "sigma_")
    names = ["sigma", "C"] if part.kernel == "rbf" else ["C"]
    values = [f"{n} {_span([getattr(one, n + '_' * is_searched) for one in parts])}" for n in names]
    kernel = "an RBF" if part.kernel == "rbf" else "a linear"
    chosen = ", searched in inner folds" * is_searched
    return (
        f"The classifier was a support vector machine {cite('svm')} with {kernel} kernel "
        f"({', '.join(values)}{chosen}), calibrated on held-out margins."
    )


def _logistic(parts: list[Any], cite: Citations) -> str:
    chosen = ", chosen by held-out log loss in inner folds" * (parts[0].C is None)
    penalty = _span([one.C_ for one in parts])
    return f"The classifier was a logistic regression with a ridge penalty (C {penalty}{chosen})."


def _threshold(parts: list[Any], cite: Citations) -> str:
    part = parts[0]
    return (
        f'The threshold for the class "{part.pos_label_}" was set in inner folds for a sensitivity '
        f"of {100 * part.sensitivity:g}%, and was {_span([one.threshold_ for one in parts])}."
    )


def _training(parts: list[Any]) -> str:
    return f"for {_span([len(one.history_['epoch']) for one in parts])} epochs"


_WRITERS: dict[str, Callable[[list[Any], Citations], str]] = {
    "ScanFeatures": _scan,
    "LesionFeatures": _lesion,
    "DeepFeatures": lambda parts, cite: (
        f"Each image{_sequences(parts[0])} gave {_maps(parts[0], cite)}. "
        f'They were pooled by "{parts[0].pool}".'
    ),
    **dict.fromkeys(_TRANSFORMS, _transform),
    "RadiomicFeatures": lambda parts, cite: (
        f"Each image{_sequences(parts[0])} gave first-order, co-occurrence {cite('co-occurrence')} "
        "and local binary pattern statistics."
    ),
    "CAEFeatures": lambda parts, cite: (
        f"A convolutional autoencoder, trained {_training(parts)}, gave its latent as features."
    ),
    "SerialFusion": lambda parts, cite: (
        "Each block of features was standardised and sorted by PCA, and the blocks were "
        f"concatenated ({sum(parts[0].widths_):,} columns)."
    ),
    "FineTunedClassifier": lambda parts, cite: (
        f"Training {_training(parts)} changed a new head and the last "
        f"{counted(parts[0].n_blocks, 'block')} of {_network(parts[0], cite)}."
    ),
    "CAEVGGClassifier": lambda parts, cite: (
        f"A convolutional autoencoder fed {_network(parts[0], cite)}, which was fine-tuned "
        f"{_training(parts)}."
    ),
    "CapsNetClassifier": lambda parts, cite: (
        f"A capsule network {cite('capsules')} was trained from scratch {_training(parts)}."
    ),
    "Augmented": lambda parts, cite: "Training images were augmented by flips and quarter turns.",
    "HeadCrop": lambda parts, cite: "Each image was cropped to the square around the head.",
    "MeanOfSlices": lambda parts, cite: (
        "Each slice took its scan's label, and a scan got the mean probabilities of its slices."
    ),
    "AcceptGroups": lambda parts, cite: "",
    "SVMClassifier": _svm,
    "SVMClassifierCV": _svm,
    "LogisticClassifier": _logistic,
    "SensitivityClassifier": _threshold,
}
