"""The steps that bring an old record up to date, one version at a time."""

from collections.abc import Callable
from typing import Any

from ._types import KINDS, TYPE, Record

Step = Callable[[dict[str, Any], dict[str, Any]], None]  # It changes the params and the state.


class TooNew(ValueError):
    """A model was saved by a later release."""


def _uses(*algorithms: str, layers: Callable[..., tuple[str, ...]] | None = None) -> Step:
    """Version 1 left layers open until prediction, and had the first version of each algorithm."""

    def step(params: dict[str, Any], state: dict[str, Any]) -> None:
        if "sequences_" in state:  # Without them, it is a template that was never fitted.
            state["algorithms_"] = dict.fromkeys(("pixels", *algorithms), 1)
            if layers:
                state["layers_"] = layers(params, state["backbone_"])

    return step


def _last_layers(params: dict[str, Any], backbone: Any) -> tuple[str, ...]:
    from ..deep import layer_names

    return layer_names(params["layers"]) or backbone.last_layers()


def _middle_layers(params: dict[str, Any], backbone: Any) -> tuple[str, ...]:
    from ..deep import layer_names

    return layer_names(params["layers"]) or backbone.middle_layers()


def _first_trained_layer(params: dict[str, Any], backbone: Any) -> tuple[str, ...]:
    from ..deep import first_trained_layer

    return (first_trained_layer(backbone, params["n_blocks"]),)


def _lesion_of_lone_slices(params: dict[str, Any], state: dict[str, Any]) -> None:
    _uses("patch maps", "texture", layers=_middle_layers)(params, state)
    if "heads_" in state:
        state["scan_map_"] = None


def _lesion_without_damping(params: dict[str, Any], state: dict[str, Any]) -> None:
    """Version 2 averaged both views of any picture, unless it had learned to map scans."""
    if "heads_" in state:
        state["damping_"] = None
        if state["scan_map_"] is None:
            state["algorithms_"].pop("scan maps", None)
            params["mirror"] = True if params["mirror"] == "auto" else params["mirror"]


def _calibration_made_public(params: dict[str, Any], state: dict[str, Any]) -> None:
    if "_calibration" in state:
        state["calibration_"] = state.pop("_calibration")


def _calibration_as_fields(params: dict[str, Any], state: dict[str, Any]) -> None:
    params.update(problem=None, C=state["_C"], known_slope=state["_slope"])


# The key is the type, and the version that the step starts from.
MIGRATIONS: dict[tuple[str, int], Step] = {
    ("TextureFeatures", 1): _uses("texture"),
    ("DWTFeatures", 1): _uses("texture"),
    ("CurveletFeatures", 1): _uses("texture"),
    ("ContourletFeatures", 1): _uses("texture"),
    ("RadiomicFeatures", 1): _uses("radiomics"),
    ("DeepFeatures", 1): _uses("pooled maps", layers=_last_layers),
    ("CAEFeatures", 1): _uses("autoencoder"),
    ("LesionFeatures", 1): _lesion_of_lone_slices,
    ("LesionFeatures", 2): _lesion_without_damping,
    ("HybridFeatures", 1): _uses(),
    ("Calibration", 1): _calibration_as_fields,
    ("SVMClassifier", 1): _calibration_made_public,
    ("FineTunedClassifier", 1): _uses("frozen front", layers=_first_trained_layer),
    ("CAEVGGClassifier", 1): _uses("frozen front", "autoencoder", layers=_first_trained_layer),
    ("CapsNetClassifier", 1): _uses(),
}


def migrate(record: Record) -> Record:
    """Bring a record up to its type's present version, in place."""
    name = record[TYPE]
    if name not in KINDS or record["version"] > KINDS[name].version:
        raise TooNew(f"The model's {name} was saved by a newer hybridfeat. Upgrade hybridfeat.")
    for version in range(record["version"], KINDS[name].version):
        MIGRATIONS[name, version](record["params"], record["state"])
    return record
