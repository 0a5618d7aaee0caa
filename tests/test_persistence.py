import inspect
import io
import json
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import skops.io
import timm
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import hybridfeat as hf
from hybridfeat.engine import ALGORITHMS
from hybridfeat.folds import fit_grouped
from hybridfeat.io import Grid, VolumeMask, VoxelArray
from hybridfeat.persistence._objects import everything
from hybridfeat.persistence._types import KINDS
from hybridfeat.recipes import RECIPES
from tests.helpers import dwt_svm, picture, small_recipe, tiny_deep

STORED = Path(__file__).with_name("stored")
SLICE_RECIPES = [name for name in RECIPES if name != "scan"]


def fit(model, data):
    return fit_grouped(model, data.images, data.target, data.groups)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hf"


@pytest.fixture
def saved(phantoms, path):
    hf.save(fit(dwt_svm(), phantoms), path)
    return path


def rewrite(path, member, change):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == member else content)


def attributes(model):
    estimators = [part for part in everything(model) if isinstance(part, BaseEstimator)]
    return sorted((type(part).__name__, sorted(vars(part))) for part in estimators)


def test_each_recipe_gives_the_same_probabilities_in_a_new_process(phantoms, tmp_path):
    np.save(tmp_path / "X.npy", X := np.stack([image.source for image in phantoms.images[-6:]]))
    expected = {}
    for name in SLICE_RECIPES:
        model = fit(small_recipe(name), phantoms[:18])
        hf.save(model, tmp_path / name)
        expected[name] = model.predict_proba(X)
        with (
            ZipFile(tmp_path / name) as file,
            ZipFile(io.BytesIO(file.read("model.skops"))) as dump,
        ):
            assert b"hybridfeat." not in dump.read("schema.json")
        assert attributes(hf.load(tmp_path / name)) == attributes(model)
    code = """if True:
        import sys, numpy as np, hybridfeat as hf
        np.savez("p", **{n: hf.load(n).predict_proba(np.load("X.npy")) for n in sys.argv[1:]})"""
    subprocess.run([sys.executable, "-c", code, *SLICE_RECIPES], cwd=tmp_path, check=True)
    for name, actual in np.load(tmp_path / "p.npz").items():
        assert_allclose(actual, expected.pop(name), atol=1e-5, err_msg=name)
    assert not expected


@pytest.mark.parametrize("name", ["svm-linear", "knn", "dt", "rf", "softmax"])
def test_each_classifier(name, phantoms, path):
    model = dwt_svm().set_params(svmclassifier=hf.make_classifier(name))
    model = fit(model.set_params(serialfusion__n_components=5), phantoms[:36])
    hf.save(model, path)
    X = phantoms.images[36:]
    assert_allclose(hf.load(path).predict_proba(X), model.predict_proba(X))


def test_users_own_pipelines(phantoms, path):
    table = pd.DataFrame({"image": phantoms.images, "age": np.arange(48.0)})
    small = hf.DeepFeatures("test_resnet", weights="random", image_size=32)
    union = make_union(hf.DWTFeatures(image_size=32), small)
    columns = ColumnTransformer(
        [("mri", union, "image"), ("age", StandardScaler(), table.columns[1:])]
    )
    grid = {"svmclassifier__sigma": np.array([0.5, 1.0])}
    # The template's own backbone cannot be had, and is not needed.
    template = make_pipeline(hf.DeepFeatures(weights="absent.pth"), hf.SVMClassifier())
    for model, X in [
        (make_pipeline(columns, hf.SerialFusion(), hf.SVMClassifier()), table),
        (
            GridSearchCV(
                dwt_svm(), grid | {"svmclassifier__C": range(1, 3)}, cv=2, scoring="roc_auc"
            ),
            phantoms.images,
        ),
        (GridSearchCV(template, {"deepfeatures": [small]}, cv=2), phantoms.images),
        (hf.Augmented(make_pipeline(hf.HeadCrop(), dwt_svm()), views="mirror"), phantoms.images),
    ]:
        model = fit_grouped(model, X, phantoms.target, phantoms.groups)
        hf.save(model, path)
        assert_array_equal(hf.load(path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("*.hf")))
def test_a_model_stored_in_format_1_opens_whole(name, path):
    assert hf.read_model_info(STORED / f"{name}.hf")["format"] == 1
    expected = hf.read_model_info(STORED / f"{name}.hf")["about"]["probabilities"]
    images = np.load(STORED / "images.npy")
    model = hf.load(STORED / f"{name}.hf")
    assert_allclose(model.predict_proba(images), expected, atol=2e-4)
    hf.save(model, path)
    assert hf.read_model_info(path)["format"] == 2
    assert_allclose(hf.load(path).predict_proba(images), expected, atol=2e-4)


def test_classifiers_stored_by_scikit_learn_1_8_can_be_fitted_again(phantoms):
    assert hf.read_model_info(STORED / "trees.hf")["versions"]["scikit-learn"] == "1.8.0"
    model = hf.load(STORED / "trees.hf")
    assert model[-1].get_params()["softmax__C"] == 100
    again = clone(model).fit(phantoms.images, phantoms.target)
    assert again.score(phantoms.images, phantoms.target) == 1  # A whole tree learns every row.


def stored_cohort():
    """Give a table with a scan of each stored image, whose brightest part is its mask."""
    grid, scans = Grid.of_upright((3, 32, 32), (4, 2, 2)), []
    for image in np.load(STORED / "images.npy"):
        voxels = np.stack([image[:32, :32]] * 3)
        mask = VolumeMask(VoxelArray(voxels > np.quantile(voxels, 0.9), grid), grid)
        scans.append(hf.Scan(("flair",), (VoxelArray(voxels, grid),), mask))
    return pd.DataFrame({"image": scans, "age": np.arange(len(scans)), "sex": "F"})


def test_a_scan_model_stored_in_format_2_opens_whole():
    expected = hf.read_model_info(STORED / "format2" / "scan.hf")["about"]["probabilities"]
    model = hf.load(STORED / "format2" / "scan.hf")
    assert_allclose(model.predict_proba(stored_cohort()), expected, atol=2e-4)


def test_a_lesion_model_stored_in_format_2_still_averages_both_views():
    expected = hf.read_model_info(STORED / "format2" / "lesion.hf")["about"]["probabilities"]
    model = hf.load(STORED / "format2" / "lesion.hf")
    assert_allclose(model.predict_proba(np.load(STORED / "images.npy")), expected, atol=2e-4)


def test_the_stored_models_cover_every_estimator():
    stored = {type(part) for file in STORED.rglob("*.hf") for part in everything(hf.load(file))}
    public = {getattr(hf, name) for name in hf.__all__}
    estimators = {k for k in public if isinstance(k, type) and issubclass(k, BaseEstimator)}
    assert estimators <= stored


def test_format_1_keeps_its_layers_and_what_the_command_line_noted(path):
    hf.save(hf.load(STORED / "texture.hf"), path)
    model = hf.load(path)
    assert (model[0].sequences_, model[0].plane_) == (("t2",), "coronal")
    assert hf.load(STORED / "hybrid.hf")[0].transformers_["deep"].layers_ == ("block4", "block5")


def test_a_file_opens_after_a_class_moves_and_gains_a_parameter(saved, phantoms, monkeypatch):
    expected = hf.load(saved).predict_proba(phantoms.images)
    source = Path(inspect.getfile(hf.SerialFusion)).read_text()
    moved = types.ModuleType("hybridfeat.fusion._elsewhere")
    moved.__package__ = "hybridfeat.fusion"
    source = source.replace("        *,\n", "        *,\n        whiten: bool = False,\n", 1)
    source = source.replace("self.weights = weights", "self.weights, self.whiten = weights, whiten")
    exec(source, vars(moved))
    monkeypatch.delitem(sys.modules, "hybridfeat.fusion._serial")
    monkeypatch.setattr("hybridfeat.fusion.SerialFusion", moved.SerialFusion)
    model = hf.load(saved)
    assert type(model[1]) is moved.SerialFusion
    assert clone(model[1]).whiten is False
    assert_array_equal(model.predict_proba(phantoms.images), expected)


def test_a_record_from_a_later_release_asks_for_an_upgrade(saved, monkeypatch):
    monkeypatch.setitem(KINDS, "SVMClassifier", KINDS["SVMClassifier"]._replace(version=1))
    with pytest.raises(ValueError, match=r"newer hybridfeat\. Upgrade"):
        hf.load(saved)


def test_a_model_keeps_its_layers_and_algorithms(phantoms, path, monkeypatch):
    model = fit(small_recipe("deep"), phantoms)
    hf.save(model, path)
    monkeypatch.setattr("hybridfeat.deep.Backbone.last_layers", lambda _: ("layer1",))
    assert_array_equal(
        hf.load(path).predict_proba(phantoms.images), model.predict_proba(phantoms.images)
    )
    monkeypatch.setitem(ALGORITHMS, "pooled maps", 2)
    with pytest.raises(ValueError, match="version 1 of the algorithm"):
        hf.load(path).predict(phantoms.images)


@pytest.fixture
def with_file(phantoms, tmp_path):
    torch.save(timm.create_model("test_resnet").state_dict(), file := tmp_path / "w.pth")
    deep = hf.DeepFeatures("test_resnet", weights=file, image_size=32, cache=tmp_path / "cache")
    model = fit(
        make_pipeline(hf.HybridFeatures(deep, texture="drop"), hf.SVMClassifier()), phantoms
    )
    return model, file, model.predict_proba(phantoms.images)


def test_weights_are_found_by_checksum(with_file, phantoms, path):
    model, file, expected = with_file
    hf.save(model, path)
    moved = file.rename(file.with_name("moved.pth"))
    with pytest.raises(OSError, match=r"missing.*SHA-256"):
        hf.load(path)
    torch.save(timm.create_model("test_resnet").state_dict(), file)
    with pytest.raises(OSError, match="not the test_resnet weights"):
        hf.load(path)
    loaded = hf.load(path, weights=moved)
    assert_allclose(loaded.predict_proba(phantoms.images), expected, atol=1e-6)
    assert loaded[0].transformers_["deep"].cache is True
    assert model[0].transformers_["deep"].cache == file.with_name("cache")


def test_a_fitted_model_is_tied_to_its_weights(with_file, phantoms, path):
    model, file, _ = with_file
    hf.save(model, path)
    loaded = hf.load(path)
    torch.save(timm.create_model("test_resnet").state_dict(), file)
    for use in (model.predict, loaded.predict, lambda _: hf.save(model, path)):
        with pytest.raises(OSError, match="not the test_resnet weights"):
            use(phantoms.images)


def test_a_relative_path_means_the_file_of_the_fit(phantoms, tmp_path, monkeypatch):
    for folder in "ba":
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        torch.save(timm.create_model("test_resnet").state_dict(), "w.pth")
    model = hf.DeepFeatures("test_resnet", weights="w.pth", image_size=32)
    expected = model.fit_transform(phantoms.images)
    monkeypatch.chdir(tmp_path / "b")
    assert_array_equal(model.transform(phantoms.images), expected)


def test_embedded_weights_need_no_other_file_and_stay_embedded(with_file, phantoms, path):
    model, file, expected = with_file
    hf.save(model, path, embed_weights=True)
    file.unlink()
    hf.save(hf.load(path), path)
    assert "member" in hf.read_model_info(path)["weights"][0]
    assert_allclose(hf.load(path).predict_proba(phantoms.images), expected, atol=1e-6)


def test_a_file_names_no_folder_and_a_tilde_is_the_home(phantoms, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = dwt_svm().set_params(memory=str(tmp_path / "memory"))
    search = GridSearchCV(model, {}, cv=(split for split in [(np.arange(24), np.arange(24, 48))]))
    hf.save(search.fit(phantoms.images, phantoms.target), "~/m.hf", about={"auc": np.float32(1)})
    assert hf.load("~/m.hf").best_estimator_.memory is None
    assert hf.read_model_info(tmp_path / "m.hf")["about"] == {"auc": 1}


def test_foreign_newer_and_damaged_files(saved, tmp_path):
    whole = saved.read_bytes()
    np.savez(tmp_path / "other.npz", a=1)
    for content in (b"", pickle.dumps(1), (tmp_path / "other.npz").read_bytes()):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a hybridfeat model"):
            hf.load(saved)
    half = len(whole) // 2
    for content in (whole[:half], whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            hf.load(saved)
    saved.write_bytes(whole)
    rewrite(saved, "hybridfeat.json", lambda text: json.dumps(json.loads(text) | {"format": 3}))
    with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
        hf.load(saved)


def test_a_model_that_this_scikit_learn_cannot_read_is_not_called_damaged(saved, monkeypatch):
    def refuse(*_):
        raise TypeError("the layout has changed")

    monkeypatch.setattr(Pipeline, "__setstate__", refuse)
    with pytest.raises(ValueError, match="damaged"):
        hf.load(saved)
    older = {"versions": {"scikit-learn": "1.0"}}
    rewrite(saved, "hybridfeat.json", lambda text: json.dumps(json.loads(text) | older))
    with pytest.raises(ValueError, match=r"layout has changed.*Install scikit-learn==1\.0,"):
        hf.load(saved)


def test_a_file_that_names_code_is_refused(saved):
    rewrite(saved, "model.skops", lambda _: skops.io.dumps(FunctionTransformer(os.path.getsize)))
    with pytest.raises(ValueError, match="getsize"):
        hf.load(saved)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("backbone", ["vgg11", "test_resnet"])
def test_a_weights_file_runs_no_code(backbone, tmp_path):
    torch.save(MakesAFolder(str(tmp_path / "made")), tmp_path / "w.pth")
    with pytest.raises(OSError, match="weights"):
        hf.DeepFeatures(backbone, weights=tmp_path / "w.pth").transform([picture()])
    assert not (tmp_path / "made").exists()


def test_a_tree_that_points_outside_itself_is_refused(path):
    tree = hf.make_classifier("dt").fit([[0], [1]], [0, 1])
    tree.tree_.children_right[0] = 99
    hf.save(tree, path)
    with pytest.raises(ValueError, match="points outside"):
        hf.load(path)


def double(table):
    return 2 * table


def test_own_code_must_be_trusted_and_a_refused_save_keeps_the_old_file(saved, phantoms):
    before = saved.read_bytes()
    model = make_pipeline(hf.DWTFeatures(), FunctionTransformer(double), hf.SVMClassifier())
    with pytest.raises(NotFittedError):
        hf.save(model, saved)
    with pytest.raises(ValueError, match="torch module"):
        hf.save(tiny_deep(), saved)
    with pytest.raises(ValueError, match=r"double.*trusted"):
        hf.save(model := fit(model, phantoms), saved)
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == [saved.name]
    hf.save(model, saved, trusted=[double])
    assert hf.load(saved, trusted=[double])[1].func is double
