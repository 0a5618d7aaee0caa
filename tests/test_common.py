"""scikit-learn's estimator checks, on every estimator."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags
from sklearn.utils.validation import _check_feature_names_in, validate_data

import hybridfeat as hf
from hybridfeat.io import Grid, VoxelArray
from tests.helpers import tiny_hybrid


class Rows:
    """Mixed into an image estimator, this makes it take rows of numbers, each drawn as an image.

    The image shows a row's values as the strengths of gratings. A fixed frame holds its range.
    """

    def _draw(self, X, reset):
        if getattr(X, "drawn", False):
            return X
        X = validate_data(self, X, reset=reset)
        waves = np.cos(np.outer(np.arange(X.shape[1]) + 1, np.arange(32)) * np.pi / 32)
        images = np.tanh(X @ waves**2 / 4)[:, None].repeat(32, 1)
        images[:, 0], images[:, -1] = -1, 1
        if isinstance(self, hf.ScanFeatures):
            grid = Grid.of_upright((1, 32, 32), (1, 1, 1))
            volumes = (VoxelArray(image[None], grid) for image in images)
            return Drawn(hf.Scan(("flair",), (volume,)) for volume in volumes)
        return Drawn(images)


class Drawn(list):
    drawn = True


def on_rows(estimator):
    base = type(estimator)

    def adapted(name):
        def method(self, X, y=None, groups=None):
            extra = {} if groups is None else {"groups": groups}
            result = getattr(base, name)(self, self._draw(X, True), y, **extra)
            return result if result is self else np.asarray(result)

        def use(self, X):
            return np.asarray(getattr(base, name)(self, self._draw(X, False)))

        return method if name.startswith("fit") else use

    def tags(self):
        tags = base.__sklearn_tags__(self)
        tags.input_tags.two_d_array = True
        if hasattr(base, "locate") and tags.classifier_tags:
            tags.classifier_tags.poor_score = True  # after one epoch
        return tags

    def names(self, input_features=None):
        result = base.get_feature_names_out(self)
        _check_feature_names_in(self, input_features, generate_names=False)
        return result

    methods = ["fit", "fit_transform", "transform", "predict", "predict_proba", "decision_function"]
    body = {name: adapted(name) for name in methods if hasattr(estimator, name)}
    body |= {"get_feature_names_out": names} if hasattr(base, "transform") else {}
    name = f"{base.__name__}OnRows"
    globals()[name] = type(
        name, (Rows, base), body | {"__sklearn_tags__": tags, "__module__": __name__}
    )
    return globals()[name](**estimator.get_params(deep=False))


TABLE_ESTIMATORS = [
    hf.SerialFusion(),
    hf.SVMClassifier(),
    hf.LogisticClassifier(cv=2),
    hf.SensitivityClassifier(hf.LogisticClassifier(1.0), sensitivity=0.9, cv=2),
    hf.SVMClassifierCV([0.5, 1.5], cv=3, n_jobs=1),
]
DEEP = hf.DeepFeatures("test_resnet", weights="random", layers="layer1", image_size=32)
QUICK = {"epochs": 1, "crop": False, "learning_rate": 1e-3}
IMAGE_ESTIMATORS = [
    DEEP,
    hf.DWTFeatures(image_size=32),
    hf.CurveletFeatures(image_size=32),
    hf.ContourletFeatures(image_size=32),
    hf.TextureFeatures(image_size=32),
    hf.RadiomicFeatures(image_size=32),
    hf.CAEFeatures(image_size=32, epochs=1, grid=1),
    hf.HeadCrop(),
    hf.LesionFeatures(
        "test_resnet", weights="random", image_size=32, texture_weight=0, epochs=1, n_jobs=1
    ),
    hf.HybridFeatures(DEEP, texture=hf.DWTFeatures(image_size=32), n_components=(3, 3)),
    hf.Augmented(make_pipeline(DEEP, hf.SerialFusion(), hf.SVMClassifier()), views="mirror"),
    hf.FineTunedClassifier("test_resnet", weights="random", image_size=32, n_views=1, **QUICK),
    hf.CAEVGGClassifier(
        "test_resnet",
        weights="random",
        inputs="reconstructed",
        cae_epochs=1,
        image_size=32,
        n_views=1,
        **QUICK,
    ),
    hf.CapsNetClassifier(image_size=32, augment=False, **QUICK),
]
SCAN_FEATURES = hf.ScanFeatures(blocks=("intensity",), n_jobs=1)
ON_ROWS = [on_rows(estimator) for estimator in [*IMAGE_ESTIMATORS, SCAN_FEATURES]]


def expected_failures(estimator):
    if isinstance(estimator, hf.SVMClassifier | hf.SVMClassifierCV):
        reason = "As in SVC, libsvm stops at a tolerance; and repeated rows change the inner folds."
        return {"check_sample_weight_equivalence_on_dense_data": reason}
    if isinstance(estimator, hf.SensitivityClassifier):
        return {"check_classifiers_train": "As in FixedThresholdClassifier, the cut is not at 0.5."}
    if isinstance(estimator, hf.HeadCrop):
        names = [
            "estimators_pickle",
            "fit_idempotent",
            "methods_sample_order_invariance",
            "methods_subset_invariance",
            "pipeline_consistency",
            "transformer_data_not_an_array",
            "transformer_general",
            "transformer_preserve_dtypes",
        ]
        return {
            f"check_{name}": "It compares outputs as numbers; these are images." for name in names
        }
    if isinstance(estimator, hf.LesionFeatures):
        reason = "By design, fit_transform uses held-out attention and so differs from transform."
        return dict.fromkeys(
            ["check_transformer_general", "check_transformer_data_not_an_array"], reason
        )
    if hasattr(estimator, "locate"):
        reason = "It asks for 1e-7 between batches, which is below float32's rounding."
        return {"check_methods_subset_invariance": reason}
    return {}


@pytest.fixture(autouse=True)
def small_networks(monkeypatch):
    monkeypatch.setattr("hybridfeat.classifiers._finetune._DENSE", (16, 8))
    monkeypatch.setattr("hybridfeat.deep._autoencoder._PATCH", 8)
    monkeypatch.setattr("hybridfeat.deep._autoencoder._MOST_PATCHES", 32)


@pytest.mark.filterwarnings("ignore:Too few rows", "ignore:There are too few cases")
@checks.parametrize_with_checks(
    TABLE_ESTIMATORS + ON_ROWS, expected_failed_checks=expected_failures
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.parametrize(
    "estimator",
    [
        e
        for e in TABLE_ESTIMATORS + ON_ROWS
        if not is_classifier(e) and not isinstance(e, hf.HeadCrop)
    ],
    ids=lambda e: type(e).__name__,
)
def test_output_checks(estimator, check):
    check(type(estimator).__name__, estimator)


def test_every_estimator_is_checked():
    public = {
        v
        for name in hf.__all__
        if isinstance(v := getattr(hf, name), type) and issubclass(v, BaseEstimator)
    }
    assert public == set(map(type, [*TABLE_ESTIMATORS, *IMAGE_ESTIMATORS, SCAN_FEATURES]))


@pytest.mark.parametrize("estimator", IMAGE_ESTIMATORS, ids=lambda e: type(e).__name__)
def test_image_estimators_pickle_and_keep_a_frames_index(estimator, phantoms):
    X = pd.Series(phantoms.images, np.arange(48)[::-1])
    model = clone(estimator)
    if get_tags(model).requires_fit:
        model.fit(X, phantoms.target)
    method = "predict" if is_classifier(model) else "transform"
    assert_array_equal(
        getattr(pickle.loads(pickle.dumps(model)), method)(X), getattr(model, method)(X)
    )
    if method == "transform":
        assert model.set_output(transform="pandas").transform(X).index.equals(X.index)


def test_images_beside_clinical_columns(phantoms):
    table = pd.DataFrame({"image": phantoms.images, "age": np.linspace(0, 0.1, 48)})
    columns = ColumnTransformer(
        [("mri", tiny_hybrid(n_components=(2, 2)), "image")], remainder="passthrough"
    )
    result = hf.evaluate(
        make_pipeline(columns, hf.SVMClassifier()),
        table,
        phantoms.target,
        groups=phantoms.groups,
        cv=2,
    )
    assert result.models[0][0].get_feature_names_out()[[0, -1]].tolist() == [
        "mri__deep_pc0",
        "remainder__age",
    ]
    assert result.audit.counts["images"].sum() == 48


def test_every_public_signature_can_be_inspected():
    """Inspection evaluates annotations, so it fails on a name that only type checkers import."""
    for thing in filter(callable, (getattr(hf, name) for name in hf.__all__)):
        methods = [method for _, method in inspect.getmembers(thing, inspect.isfunction)]
        for function in methods or [thing]:
            assert "ForwardRef" not in str(inspect.signature(function))


def test_importing_and_help_do_not_load_torch():
    code = """if True:
        import atexit, sys, hybridfeat.cli
        atexit.register(lambda: print("torch" in sys.modules))
        hybridfeat.cli.main()"""
    output = subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)
    assert "evaluate" in output
    assert output.endswith("False\n")


def test_the_command_line_exits_quietly_after_training():
    code = """if True:
        import torch, hybridfeat.cli
        torch.optim.Adam(torch.nn.Linear(1, 1).parameters())
        hybridfeat.cli.main()"""
    result = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True)
    assert result.returncode == 0
    assert "leaked" not in result.stderr
