"""The scan recipe: regions, missing sequences, clinical columns, files and tables."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score

import hybridfeat as hf
from hybridfeat.io import VoxelArray, object_array
from hybridfeat.prediction import takes_scans
from hybridfeat.recipes import clinical_alone, clinical_columns, images_alone
from hybridfeat.scans import LeftOutWarning

NETWORK = {"backbone": "test_resnet", "weights": "random", "image_size": 64, "epochs": 12}
QUICK = {"blocks": ("intensity", "shape")}


@pytest.fixture(scope="module")
def data():
    sequences = ["flair", "t1c"]
    return hf.make_phantoms(
        12, n_slices=8, size=48, modality=sequences, unit="scan", random_state=0
    )


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("hybridfeat.scans._regions._MOST_SCANS", 6)


def recipe(clinical=None, classifier=None, **params):
    model = hf.make_recipe("scan", clinical=clinical, classifier=classifier)
    model["features"].set_params(**NETWORK | params)
    return model


def named(features, X):
    return pd.DataFrame(features.transform(X), columns=features.get_feature_names_out())


def test_a_model_finds_the_lesion_of_a_scan_without_a_mask_also_from_its_file(data, tmp_path):
    model = recipe(n_slices=1).fit(data.images[:8], data.target[:8])
    given, bare = data.images[8:], [scan.without_mask() for scan in data.images[8:]]
    assert_array_equal(hf.locate(model, given[0]).get_fdata(), given[0].mask)
    assert not model["features"].finder_.models
    hf.save(model, tmp_path / "model.hf")
    loaded = hf.load(tmp_path / "model.hf")
    assert takes_scans(loaded)
    for scan, region in zip(given, hf.locate(loaded, bare), strict=True):
        found = region.get_fdata() > 0
        assert 2 * (found & scan.mask).sum() / (found.sum() + scan.mask.sum()) > 0.7
    table = hf.predict_table(loaded, [*given, *bare])
    assert table["patient"].tolist() == 2 * list(data.groups[8:])
    assert_allclose(table.filter(like="proba_"), model.predict_proba([*given, *bare]), atol=1e-6)
    with pytest.raises(ValueError, match="finds lesions only in flair"):
        loaded.predict([bare[0].select(["t1c"])])


def test_masks_that_go_with_the_label_are_no_inputs(data):
    patients = list(data.images[:4])
    controls = [scan.without_mask() for scan in patients]
    with pytest.warns(UserWarning, match='0 of 4 in "control", 4 of 4 in "patient"'):
        features = hf.ScanFeatures(**NETWORK | QUICK | {"epochs": 1}).fit(
            patients + controls, 4 * ["patient"] + 4 * ["control"]
        )
    new = data.images[5]
    assert_array_equal(*features.transform([new, new.without_mask()]))


def test_the_choice_of_region(data):
    bare = [scan.without_mask() for scan in data.images]
    features = hf.ScanFeatures(**QUICK).fit(bare, data.target)
    assert (features.region_, features.blocks_) == ("head", ("intensity",))
    assert_array_equal(features.transform(data.images[:2]), features.transform(bare[:2]))
    for params, message in [
        ({"region": "given"}, "has no mask"),
        ({"region": "found"}, "no training scan has one"),
        ({"blocks": "shape"}, "needs lesion masks"),
        ({"blocks": ["colour"]}, "must name some of"),
    ]:
        with pytest.raises(ValueError, match=message):
            hf.ScanFeatures(**QUICK | params).fit(bare, data.target)
    with pytest.raises(ValueError, match="takes whole scans"):
        features.transform(bare[0].slices())


def test_a_missing_sequence_is_never_another_in_disguise(data):
    features = hf.ScanFeatures(**NETWORK, n_slices=1).fit(data.images[:4])
    training, scan = named(features, data.images[:4]), data.images[4]
    flair = scan.volumes[0]
    blank = VoxelArray(np.zeros(scan.grid.shape), scan.grid)
    lacking = [scan.select(["flair"]), *(replace(scan, volumes=(flair, v)) for v in (flair, blank))]
    whole, table = named(features, [scan]).iloc[0], named(features, lacking)
    is_t1c = table.columns.str.startswith("t1c_")
    for row in table.to_numpy():
        assert_allclose(row[is_t1c], training.mean()[is_t1c], rtol=1e-4, atol=1e-5)
        assert_allclose(row[~is_t1c], whole[~is_t1c], rtol=1e-3, atol=1e-3)
    swapped = named(features, [scan.select(["t1c", "flair"])]).iloc[0]
    assert_allclose(swapped, whole)
    with pytest.raises(ValueError, match=r"trained on flair, t1c, but .* has t2"):
        features.transform([replace(lacking[0], sequences=("t2",))])


def test_a_sequence_that_goes_with_the_label_is_left_out(data):
    y = np.repeat(["a", "b"], 3)
    for hide in (lambda s: s.select(["flair"]), lambda s: replace(s, volumes=s.volumes[:1] * 2)):
        scans = [*map(hide, data.images[:3]), *data.images[3:6]]
        with pytest.warns(LeftOutWarning, match="Having t1c goes with the label"):
            assert hf.ScanFeatures(**QUICK).fit(scans, y).sequences_ == ("flair",)
    apart = [scan.select([name]) for name in ("flair", "t1c") for scan in data.images[:3]]
    with pytest.raises(ValueError, match="which sequence was taken"):
        hf.ScanFeatures(**QUICK).fit(apart, y)


def test_gaps_that_are_plain_chance_leave_nothing_out(data):
    y = np.repeat(["a", "b"], 6)
    scans = [data.images[0].without_mask(), *data.images[1:10]]
    scans += [scan.select(["flair"]) for scan in data.images[10:]]
    features = hf.ScanFeatures(**NETWORK | QUICK | {"epochs": 1}).fit(scans, y)
    assert (features.region_, features.sequences_, features.notes_) == (
        "given",
        ("flair", "t1c"),
        (),
    )


def test_the_blocks_are_balanced(data):
    features = recipe(["age", "site"], n_slices=1)["features"]
    fused = features.fit_transform(data.frame[:6], data.target[:6])
    blocks = features.describe_columns().groupby("block").indices
    assert set(blocks) == {"deep", "texture", "intensity", "shape", "clinical"}
    first_axes = [PCA(1).fit(fused[:, own]).explained_variance_[0] for own in blocks.values()]
    assert_allclose(first_axes, first_axes[0], rtol=1e-3)
    assert fused.var(0).sum() == pytest.approx(1)


def test_it_learns_the_label_and_searches_without_measuring_again(data, monkeypatch):
    model = recipe(blocks="intensity")
    assert cross_val_score(model, data.images, data.target, cv=3, scoring="roc_auc").mean() > 0.9
    monkeypatch.setattr("hybridfeat.scans._measure.intensity", None)
    model.set_params(classifier=hf.SVMClassifier())
    search = GridSearchCV(model, {"classifier__sigma": [0.01, 1]}, cv=2, error_score="raise")
    assert search.fit(data.images, data.target).best_params_ == {"classifier__sigma": 1}
    assert len(hf.predict_table(search, data.images[0])) == 1


def test_clinical_columns(data, tmp_path):
    table = pd.DataFrame({"image": data.images[:4], "other": data.target[:4]})
    table = table.assign(age=[20, 40, np.nan, 60], sex=["F", None, "M", "F"])
    features = hf.ScanFeatures(blocks=(), clinical=["age", "sex"]).fit(table)
    new = pd.DataFrame({"sex": ["M", "X", None], "age": [None, "31", 5]})
    with pytest.warns(UserWarning, match="'sex' has X"):
        found = named(features, new)
    assert list(found) == ["clinical_age", "clinical_sex=F", "clinical_sex=M"]
    assert_allclose(found, [[40, 0, 1], [31, 2 / 3, 1 / 3], [5, 2 / 3, 1 / 3]], rtol=1e-6)
    with pytest.raises(ValueError, match="has 'old'"):
        features.transform(table.assign(age="old"))
    with pytest.raises(ValueError, match="has none of that name"):
        features.transform(table[["age"]])

    model = recipe(["age", "sex"], region="given", **QUICK).fit(table, table["other"])
    hf.save(model, tmp_path / "model.hf")
    for copy in (hf.load(tmp_path / "model.hf"), pickle.loads(pickle.dumps(model))):
        assert clinical_columns(copy) == ("age", "sex")
        assert_array_equal(copy.predict_proba(table.assign(other=0)), model.predict_proba(table))
    with pytest.raises(ValueError, match="must be a DataFrame"):
        model.predict(data.images)
    for alone, blocks in [(clinical_alone, {"clinical"}), (images_alone, {"intensity", "shape"})]:
        fitted = alone(model).fit(table, table["other"])
        assert set(fitted["features"].describe_columns()["block"]) == blocks
    with pytest.raises(ValueError, match="is the label itself"):
        recipe(["label"]).fit(data.frame, data.target)
    with pytest.raises(ValueError, match='need the recipe "scan"'):
        hf.make_recipe("texture", clinical=["age"])


def test_export_leaves_gaps_and_refuses_learned_regions(data, tmp_path):
    def with_first(scan):
        return replace(data[:3], images=object_array([scan, *data.images[1:3]]))

    features = recipe(**QUICK)["features"]
    hf.export_features(features, with_first(data.images[0].select(["flair"])), tmp_path / "f.csv")
    table = pd.read_csv(tmp_path / "f.csv")
    assert table["t1c_intensity_core_mean"].isna().tolist() == [True, False, False]
    volumes = [scan.mask.sum() * scan.grid.spacing.prod() for scan in data.images[:3]]
    assert_allclose(table["shape_volume_mm3"], volumes, rtol=1e-5)
    with pytest.raises(ValueError, match="would leak"):
        hf.export_features(features, with_first(data.images[0].without_mask()), tmp_path / "g.csv")
