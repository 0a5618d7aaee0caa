"""Format 1 named our classes by their modules. Its objects are read as records of version 1."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator

from ..io import UNNAMED, standard_name
from ._objects import rewrite
from ._types import KINDS, TYPE
from ._weights import WeightsRecord

_PREDICT_NOTHING = ("cv_results_", "best_params_", "scorer_")


class _Stored:
    """Stands in for one of our classes, and only holds the attributes that were saved."""


# skops finds a class as an attribute of its module, so each stand-in becomes one of this module.
globals().update({name: type(name, (_Stored,), {}) for name in KINDS})
STAND_INS = [f"{__name__}.{name}" for name in KINDS]


def redirect(node: dict[str, Any]) -> dict[str, Any]:
    """Make one node of a skops schema name a stand-in, if it names one of our classes."""
    is_ours = str(node.get("__module__")).startswith("hybridfeat.")
    return node | {"__module__": __name__} if is_ours else node


def to_records(model: Any, header: dict[str, Any], places: dict[str, str]) -> Any:
    """Turn the stand-ins into records, with what format 1 kept in its header as their state."""
    in_use = [part for part in _in_use(model) if isinstance(part, _Stored)]
    for part in in_use:
        if hasattr(part, "precision"):  # Every image estimator has this parameter.
            vars(part).update(_trained_on(header["about"].get("hybridfeat train", {})))
    networks = [part for part in in_use if isinstance(getattr(part, "backbone", None), str)]
    for part, weights in zip(networks, header["weights"], strict=True):
        vars(part)["backbone_"] = _backbone(vars(part), weights, places)
    return rewrite(model, _to_record)


def _in_use(thing: Any) -> list[Any]:
    """List the estimators that predict, in the order in which format 1 listed their weights."""
    if not isinstance(thing, BaseEstimator | _Stored):
        if isinstance(thing, list | tuple) or getattr(thing, "dtype", None) == "O":
            members = list(getattr(thing, "flat", thing))
        elif isinstance(thing, type):
            members = []
        else:
            members = list((thing if isinstance(thing, dict) else _attributes(thing)).values())
        return [part for member in members for part in _in_use(member)]
    own = {name: value for name, value in vars(thing).items() if name not in _PREDICT_NOTHING}
    fitted = _in_use([value for name, value in own.items() if name.endswith("_")])
    return [thing, *(fitted or _in_use(own))]


def _attributes(thing: Any) -> dict[str, Any]:
    return getattr(thing, "__dict__", {})


def _trained_on(notes: dict[str, Any]) -> dict[str, Any]:
    """Only the command line noted these. It noted "axial" for lone pictures too."""
    modality, plane = notes.get("modality"), notes.get("plane")
    return {
        "sequences_": (standard_name(modality) if modality else UNNAMED,),
        "plane_": plane if modality or plane != "axial" else None,
        "channels_": (notes.get("channel"),),
    }


def _backbone(params: dict[str, Any], weights: WeightsRecord, places: dict[str, str]) -> Any:
    from ..deep import Backbone

    seed = params["random_state"] or 0
    backbone = Backbone.find(params["backbone"], "random", seed, params["image_size"])
    if "random" in weights:
        weights.update(seed=seed, size=backbone.size)
        return backbone
    place = places.get(weights["sha256"], params["weights"])
    return replace(backbone, weights=place, seed=0, checksum=weights["sha256"]).verified()


def _to_record(thing: Any) -> Any:
    if not isinstance(thing, _Stored):
        return thing
    state = {k: v for k, v in vars(thing).items() if k.startswith("_") or k.endswith("_")}
    params = {k: v for k, v in vars(thing).items() if k not in state}
    return {TYPE: type(thing).__name__, "version": 1, "params": params, "state": state}
