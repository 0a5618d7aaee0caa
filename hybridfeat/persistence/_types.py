"""The types that a model file may hold, under names that stay when the code changes.

An object is stored as a *record*: a plain dict of its type's name, the version of its state, its
constructor's parameters and its fitted state. A class may move, and may gain parameters whose
defaults keep its behaviour, with no change to old files. For any other change, raise its version
here and add a step to ``_migrations.py``.
"""

import importlib
import inspect
from typing import Any, NamedTuple

Record = dict[str, Any]
TYPE = "__hybridfeat__"  # This key marks a record, and holds the name of its type.


class Kind(NamedTuple):
    package: str  # This exports the class under the type's name.
    version: int
    state: str = ""  # These are the fitted attributes.


_IMAGES = "sequences_ plane_ channels_ algorithms_"
_BACKBONE = f"{_IMAGES} backbone_ layers_"
_NETWORK = "classes_ state_ history_ validation_rows_"
_LESION = "projection_ heads_ n_masks_ scan_map_ mean_ gain_ damping_"
_SCAN = "blocks_ region_ finder_ categories_ n_channels_ notes_ mean_ reach_ gain_"
_SEARCH = "slope_ sigma_ C_ best_index_ best_score_ best_params_ cv_results_"
# scikit-learn keeps these on any estimator.
_BOOKKEEPING = "n_features_in_ feature_names_in_ _sklearn_output_config _metadata_request"

KINDS = {
    "Recipe": Kind("recipes", 1, "familiarity_"),
    "Familiarity": Kind("familiarity", 1),
    "Gaussian": Kind("familiarity", 1),
    "Sketch": Kind("familiarity", 1),
    "AcceptGroups": Kind("folds", 1),
    "HeadCrop": Kind("engine", 1),
    "TextureFeatures": Kind("texture", 2, _IMAGES),
    "DWTFeatures": Kind("texture", 2, _IMAGES),
    "CurveletFeatures": Kind("texture", 2, _IMAGES),
    "ContourletFeatures": Kind("texture", 2, _IMAGES),
    "RadiomicFeatures": Kind("texture", 2, _IMAGES),
    "Backbone": Kind("deep", 1),
    "DeepFeatures": Kind("deep", 2, _BACKBONE),
    "CAEFeatures": Kind("deep", 2, f"{_IMAGES} state_ history_"),
    "ScanMap": Kind("lesion", 1),
    "Logistic": Kind("lesion", 1),
    "Damping": Kind("lesion", 1),
    "Projection": Kind("lesion", 1),
    "LesionFeatures": Kind("lesion", 3, f"{_BACKBONE} {_LESION}"),
    "RegionFinder": Kind("scans", 1),
    "ScanFeatures": Kind("scans", 1, f"{_BACKBONE} {_SCAN}"),
    "SerialFusion": Kind(
        "fusion", 1, "widths_ n_components_ explained_variance_ratio_ mean_ axes_"
    ),
    "HybridFeatures": Kind("fusion", 2, f"{_IMAGES} transformers_ fusion_ n_components_"),
    "Solution": Kind("classifiers", 1),
    "Machine": Kind("classifiers", 1),
    "Calibration": Kind("classifiers", 2),
    "SVMClassifier": Kind("classifiers", 2, "classes_ machine_ calibration_"),
    "SVMClassifierCV": Kind("classifiers", 1, f"classes_ machine_ {_SEARCH}"),
    "LogisticClassifier": Kind("classifiers", 1, "classes_ C_ coef_ intercept_"),
    "SensitivityClassifier": Kind("classifiers", 1, "classes_ estimator_ pos_label_ threshold_"),
    "Augmented": Kind("classifiers", 1, "classes_ estimator_"),
    "FineTunedClassifier": Kind("classifiers", 2, f"{_BACKBONE} {_NETWORK}"),
    "CAEVGGClassifier": Kind("classifiers", 2, f"{_BACKBONE} {_NETWORK} stages_"),
    "CapsNetClassifier": Kind("classifiers", 2, f"{_IMAGES} {_NETWORK}"),
}


def class_named(name: str) -> Any:
    return getattr(importlib.import_module(f"hybridfeat.{KINDS[name].package}"), name)


def is_record(thing: Any) -> bool:
    return isinstance(thing, dict) and TYPE in thing


def _state_in(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    names = f"{KINDS[name].state} {_BOOKKEEPING}".split()
    return {key: attributes[key] for key in names if key in attributes}


def to_record(thing: Any) -> Any:
    """Give the record of one of our objects. Anything else stays as it is, for skops."""
    name = type(thing).__name__
    if name not in KINDS or type(thing) is not class_named(name):
        return thing
    params = {key: getattr(thing, key) for key in inspect.signature(type(thing)).parameters}
    state = _state_in(name, vars(thing))
    return {TYPE: name, "version": KINDS[name].version, "params": params, "state": state}


def from_record(record: Record) -> Any:
    """Build the object of an up-to-date record. A parameter that it lacks takes its default."""
    thing = class_named(record[TYPE])(**record["params"])
    vars(thing).update(_state_in(record[TYPE], record["state"]))
    if "algorithms_" in record["state"]:
        thing.remember_params()
    return thing
