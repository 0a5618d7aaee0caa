"""Models on scans with several sequences: tables, maps in space, and checks of the input."""

import itertools
from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hybridfeat as hf
from hybridfeat.prediction import has_named_features, named_features
from hybridfeat.recipes import RECIPES
from tests.helpers import TinyNet, dwt_svm, small_recipe, tiny_deep

BOTH = ["flair", "t1c"]
DATA = hf.make_phantoms(10, n_slices=8, size=64, modality=BOTH, random_state=0)
TRAIN, SCAN = DATA[:72], DATA.images[-1].scan
FLAIR = [image.select(["flair"]) for image in TRAIN.images]


def locator():
    features = hf.LesionFeatures(TinyNet(), image_size=112, texture_weight=0, n_jobs=1)
    return make_pipeline(features, hf.SVMClassifier())


@pytest.fixture(scope="module")
def fitted():
    return locator().fit(TRAIN.images, TRAIN.target)


@pytest.mark.parametrize("name", [name for name in RECIPES if name != "scan"])
def test_every_recipe_uses_each_sequence_whatever_their_order(name):
    model, images = (
        small_recipe(name).fit(TRAIN.images[2:32:2], TRAIN.target[2:32:2]),
        SCAN.slices(),
    )
    expected = model.predict_proba(images)
    assert_array_equal(model.predict_proba(SCAN.select(BOTH[::-1]).slices()), expected)
    stacks = [np.asarray(image) for image in images]
    for changed in (lambda a: a[:, :, [0, 0]], lambda a: a[:, :, [1, 1]]):
        other = [
            hf.Slice(dict(zip(BOTH, np.moveaxis(changed(a), 2, 0), strict=True))) for a in stacks
        ]
        assert np.abs(model.predict_proba(other) - expected).max() > 1e-6


def test_features_are_named_and_cached_for_each_sequence():
    TinyNet.batches.clear()
    alone = [tiny_deep().transform(SCAN.select([name]).slices()) for name in BOTH]
    model = tiny_deep()
    assert_array_equal(model.fit_transform(SCAN.slices()), np.hstack(alone))
    assert sum(TinyNet.batches) == 16
    assert list(model.get_feature_names_out()[7:9]) == [
        "flair_tinynet_output_7",
        "t1c_tinynet_output_0",
    ]


def test_the_table_names_each_row_and_takes_a_scan(fitted):
    table = hf.predict_table(fitted, SCAN.slices()[::-1])
    assert list(table)[:4] == ["path", "slice", "patient", "predicted"]
    assert list(table)[4:] == ["proba_normal", "proba_tumor", "unfamiliar"]
    assert (list(table["slice"]), set(table["patient"])) == (list(range(8))[::-1], {"phantom009"})
    assert_array_equal(table["predicted"], fitted.predict(SCAN.slices()[::-1]))
    by_scan = hf.predict_table(fitted, SCAN.select(BOTH[::-1]))
    assert_allclose(by_scan["proba_tumor"], fitted.predict_proba(SCAN.slices())[:, 1])


def test_a_network_runs_once_for_labels_and_probabilities(monkeypatch):
    model = small_recipe("capsnet").fit(FLAIR[:16], TRAIN.target[:16])
    expected = model.predict(FLAIR[:8])
    monkeypatch.setattr(hf.CapsNetClassifier, "predict", None)
    assert_array_equal(hf.predict_table(model, FLAIR[:8])["predicted"], expected)


@pytest.mark.parametrize(
    ("name", "families"),
    [
        ("hybrid", {"deep": {"test"}, "texture": {"dwt", "curvelet", "contourlet"}}),
        ("radiomics", {"texture": {"firstorder", "glcm", "lbp"}}),
        ("lesion", {"deep": {"lesion", "global"}, "texture": {"dwt", "curvelet", "contourlet"}}),
    ],
)
def test_named_features_lead_to_the_models_own_scores(name, families):
    images = [replace(image, scan=None) for image in TRAIN.images[2:32:2]]
    model = small_recipe(name).fit(images, TRAIN.target[2:32:2])
    values, columns, predict = named_features(model, images)
    assert columns.groupby("block")["family"].agg(set).to_dict() == families
    assert_allclose(predict(values).iloc[:, 1:], model.predict_proba(images), atol=1e-6)
    assert columns["sequence"].value_counts().to_dict() == dict.fromkeys(BOTH, len(columns) / 2)
    assert all(sequence in name for name, sequence in columns[["name", "sequence"]].to_numpy())
    assert has_named_features(model)
    assert not has_named_features(model[-1])


def test_all_48_orientations_give_one_map_in_space(fitted):
    files = {name: SCAN.to_nifti(name) for name in BOTH}
    expected = hf.locate(fitted, SCAN)
    assert SCAN.mask.flat[expected.get_fdata().argmax()]
    expected = nibabel.as_closest_canonical(expected)
    for axes, signs in itertools.product(itertools.permutations(range(3)), np.ndindex(2, 2, 2)):
        order = np.column_stack([axes, 1 - 2 * np.array(signs)])
        turned = {name: file.as_reoriented(order) for name, file in files.items()}
        heat = hf.locate(fitted, hf.read_scan(turned))
        assert heat.shape == turned["flair"].shape
        assert_allclose(heat.affine, turned["flair"].affine, atol=1e-4)
        assert_allclose(nibabel.as_closest_canonical(heat).dataobj, expected.dataobj, atol=1e-5)


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd"])
def test_a_map_overlays_an_oblique_source_as_itk_reads_them(fitted, tmp_path, ending):
    for name in BOTH:
        SCAN.to_nifti(name).to_filename(tmp_path / "plain.nii")
        image = sitk.DICOMOrient(sitk.ReadImage(tmp_path / "plain.nii"), "RAI")
        turn = np.reshape(sitk.Euler3DTransform((0, 0, 0), 0.2, 0.1, -0.1).GetMatrix(), (3, 3))
        image.SetDirection((turn @ np.reshape(image.GetDirection(), (3, 3))).ravel())
        sitk.WriteImage(image, tmp_path / f"{name}.{ending}")
    scan = hf.read_scan({name: tmp_path / f"{name}.{ending}" for name in BOTH})
    hf.locate(fitted, scan).to_filename(tmp_path / "heat.nii.gz")
    heat = sitk.ReadImage(tmp_path / "heat.nii.gz")
    for get in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert_allclose(getattr(heat, get)(), getattr(image, get)(), atol=1e-3)


def test_locate_follows_the_steps_of_any_pipeline(fitted):
    images = [
        *SCAN.slices()[3:5],
        hf.Slice({name: SCAN.slices()[4].whole()[:, 8:] for name in BOTH}),
    ]
    expected = hf.locate(fitted, images)
    assert [heat.shape for heat in expected] == [(64, 64), (64, 64), (64, 56)]
    turn = FunctionTransformer(lambda X: [image.turned(5) for image in X])
    table = pd.DataFrame({"age": 0.0, "mri": pd.Series(TRAIN.images)})
    features = clone(fitted[0]).set_params(crop=False, epochs=10)
    models = {
        "steps": make_pipeline(turn, hf.HeadCrop(), features, hf.SVMClassifier()),
        "search": GridSearchCV(
            locator().set_params(lesionfeatures__epochs=10), {}, cv=[([*range(16)], [16])]
        ),
        "table": make_pipeline(ColumnTransformer([("mri", features, "mri")]), hf.SVMClassifier()),
    }
    tumors = np.flatnonzero([image.mask.sum() > 60 for image in TRAIN.images])
    for name, model in models.items():
        X = table if name == "table" else pd.Series(TRAIN.images)
        maps = hf.locate(model.fit(X, TRAIN.target), X.iloc[tumors])
        hits = [
            s.mask.flat[heat.argmax()] for s, heat in zip(TRAIN.images[tumors], maps, strict=True)
        ]
        assert np.mean(hits) > 0.8, name


@pytest.mark.filterwarnings("ignore:.*is recut")
def test_a_known_wrong_sequence_or_plane_is_refused_unless_meant(tmp_path):
    hf.save(dwt_svm().fit(FLAIR, TRAIN.target), tmp_path / "m.hf")
    hf.save(hf.load(tmp_path / "m.hf"), tmp_path / "m.hf")
    model = hf.load(tmp_path / "m.hf")
    wrong = {
        "on flair, but .* is t1c": SCAN.select(["t1c"]).slices(),
        "on axial slices, but .* is coronal": SCAN.select(["flair"]).slices("coronal"),
    }
    for message, images in wrong.items():
        with pytest.raises(ValueError, match=f"{message}.*unchecked"):
            model.predict(images)
        bare = [np.asarray(image) for image in images]
        assert_allclose(model.predict_proba(hf.unchecked(images)), model.predict_proba(bare))
    assert len(hf.predict_table(model, hf.unchecked(SCAN.select(["t1c"])))) == 8


def test_a_lacking_sequence_is_named(fitted):
    with pytest.raises(ValueError, match=r"trained on flair, t1c, but .* has flair"):
        hf.predict_table(fitted, SCAN.select(["flair"]))


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (hf.DWTFeatures(image_size=32), {"wavelet": "haar"}),
        (tiny_deep(), {"pool": "max"}),
        (locator()[0].set_params(epochs=1), {"mirror": False}),
        (hf.CapsNetClassifier(image_size=32, epochs=1), {"crop": False}),
    ],
)
def test_a_parameter_that_changes_after_fit_is_refused(model, change):
    model = clone(model).fit(FLAIR[:16], TRAIN.target[:16])
    use = getattr(model, "transform", None) or model.predict
    model.set_params(n_jobs=1, cache=False)
    use(FLAIR[:2])
    model.set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change))} .* changed after fit"):
        use(FLAIR[:2])


def test_a_narrow_strip_is_refused_before_its_square_is_made():
    strip = np.random.default_rng(0).random((240, 19_200), np.float32)
    with pytest.raises(ValueError, match="limit"):
        np.asarray(hf.HeadCrop().transform([strip])[0, 0])
