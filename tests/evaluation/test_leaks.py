"""Patients stay on one side of every split, whether or not groups are passed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedGroupKFold,
    cross_val_score,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import hybridfeat as hf
from hybridfeat.folds import stratified_folds
from tests.helpers import picture, save, save_figshare, save_nifti, save_series, small_recipe

NEAREST = KNeighborsClassifier(1)
N = 40
LABELS = np.random.default_rng(0).permutation(N) % 2


def look(patient, visit):
    """Give a volume with the patient's own histogram, which is no copy of the other visit's."""
    shade = picture(10 * patient + visit, (2, 32, 32)) / 255
    return np.uint8(
        255
        * np.where(np.arange(32) < 1 + patient % 20, shade, shade**8) ** (1 + 3 * (patient // 20))
    )


def manifest(root, n, visit, label):
    save_nifti(root / f"{2 * n + visit}.nii", look(n, visit))
    with (root / "manifest.csv").open("a") as file:
        file.write(
            "participant_id,path,label\n" * (not file.tell())
            + f"x{n},{2 * n + visit}.nii,{label}\n"
        )


def bids(root, n, visit, label):
    save_nifti(root / f"sub-{n}/ses-{visit}/anat/sub-{n}_ses-{visit}_T1w.nii", look(n, visit))
    with (root / "participants.tsv").open("a") as file:
        file.write("participant_id\tgroup\n" * (not file.tell()) + f"sub-{n}\t{label}\n" * visit)


def rsna(root, n, visit, label):
    save_series(root / f"train/{n:05}/FLAIR", look(n, visit)[:1], "FLAIR")
    with (root / "train_labels.csv").open("a") as file:
        file.write("BraTS21ID,MGMT_value\n" * (not file.tell()) + f"{n},{label}\n" * visit)


def by_mask(label, shape=(2, 32, 32)):
    return np.uint8(np.indices(shape).sum(0) == 9) * np.uint8(label)


def brats(root, n, visit, label):
    stem = f"BraTS-GLI-{n:05}-00{visit}"
    save_nifti(root / f"{stem}/{stem}-t2f.nii", look(n, visit))
    save_nifti(root / f"{stem}/{stem}-seg.nii", by_mask(label))


def nnunet(root, n, visit, label):
    save_nifti(root / f"imagesTr/c{n}_ses-{visit}_0000.nii", look(n, visit))
    save_nifti(root / f"labelsTr/c{n}_ses-{visit}.nii", by_mask(label))


def lgg(root, n, visit, label):
    stem = f"TCGA_CS_{n:04}_2000"
    save(root / f"{stem}/{stem}_{visit}.tif", np.dstack([look(n, visit)[0]] * 3))
    save(root / f"{stem}/{stem}_{visit}_mask.tif", by_mask(label, (32, 32)))


LAYOUTS = {
    **{write.__name__: write for write in (manifest, bids, rsna, brats, nnunet, lgg)},
    "patient folders": lambda root, n, v, y: save(root / f"k{y}/p{n}/{v}.png", look(n, v)[0]),
    "volumes": lambda root, n, v, y: save_nifti(root / f"k{y}/a{n}_ses-{v}.nii", look(n, v)),
    "channels": lambda root, n, v, y: save_nifti(root / f"k{y}/a{n}_000{v}.nii", look(n, v)),
    "roboflow": lambda root, n, v, y: save(root / f"k{y}/{n}_jpg.rf.{v}a.png", look(n, v)[0]),
    "dicom": lambda root, n, v, y: save_series(
        root / f"k{y}/{n}-{v}", look(n, v)[:1], "T2", PatientID=f"p{n}", StudyInstanceUID=f"1.{v}"
    ),
    "figshare": lambda root, n, v, y: save_figshare(
        root / f"{2 * n + v}.mat", look(n, v)[0], by_mask(1, (32, 32)), y + 1, f"MR{n}{'AB'[v]}"
    ),
}


def signature(images):
    return np.array([np.sort(np.asarray(image), 0).mean(0) for image in images])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_labels_per_patient_score_at_chance_in_every_layout(tmp_path, layout):
    for n, visit in np.ndindex(N, 2):
        LAYOUTS[layout](tmp_path, n, visit, LABELS[n])
    data = hf.load_dataset(tmp_path)
    model = make_pipeline(FunctionTransformer(signature), NEAREST)
    by_row = KFold(10, shuffle=True, random_state=0)
    assert cross_val_score(NEAREST, signature(data.images), data.target, cv=by_row).mean() > 0.85
    result = hf.evaluate(model, data.images, data.target, cv=5)
    assert result.metrics.loc["accuracy", "value"] < 0.7
    guessed = layout in ("volumes", "channels", "roboflow")
    assert result.patient_wise != guessed
    assert ("guessed" in repr(result)) == guessed == ("a guess" in repr(data))


@pytest.fixture(scope="module")
def shuffled(phantoms):
    return phantoms[np.random.default_rng(0).permutation(48)]


@pytest.fixture
def inner_groups(monkeypatch):
    seen, original = [], hf.SVMClassifierCV._problem
    monkeypatch.setattr(
        hf.SVMClassifierCV,
        "_problem",
        lambda s, X, y, g, w: seen.append(g) or original(s, X, y, g, w),
    )
    return seen


def test_a_recipe_takes_groups_or_finds_the_patients(shuffled, inner_groups):
    X, y, groups = shuffled.images, shuffled.target, shuffled.groups
    arrays, recipe = [image.source for image in X], small_recipe("texture")
    clone(recipe).fit(X, y)
    clone(recipe).fit(arrays, y, groups=groups)
    clone(recipe).fit(arrays, y, classifier__groups=groups)
    make_pipeline(hf.HeadCrop(), clone(recipe)).fit(X, y)
    with config_context(enable_metadata_routing=True):
        clone(recipe).fit(arrays, y, groups=groups)
    for seen in inner_groups:
        assert_array_equal(pd.factorize(seen)[0], pd.factorize(groups)[0])
    inner_groups.clear()
    cross_validate(recipe, X, y, groups=groups, cv=StratifiedGroupKFold(2))
    GridSearchCV(recipe, {}, cv=StratifiedGroupKFold(2), refit=False).fit(X, y, groups=groups)
    assert [len(set(seen)) for seen in inner_groups] == [8] * 4


def test_a_recipe_groups_the_folds_of_any_classifier_and_leaves_them_as_given(shuffled):
    search = GridSearchCV(NEAREST, {"n_neighbors": [1]}, cv=3)
    y = np.random.default_rng(1).permutation(16)[pd.factorize(shuffled.groups)[0]] % 2
    recipe = small_recipe("texture").set_params(classifier=search)
    by_patient = recipe.fit(shuffled.images, y)[-1].best_score_
    by_slice = recipe.fit(shuffled.images, y, groups=np.arange(48))[-1].best_score_
    assert by_patient < by_slice - 0.15
    assert search.cv == 3


def test_ids_that_differ_by_a_letter_share_a_fold_unless_folds_are_given():
    groups = np.array([f"MR{n}{letter}" for n in range(10) for letter in ("", "B")])
    X, y = np.arange(20.0)[:, None], np.arange(20) // 2 % 2
    folds = hf.evaluate(NEAREST, X, y, groups=groups, cv=5).predictions["fold"].to_numpy()
    assert_array_equal(folds[::2], folds[1::2])
    given = [(np.arange(0, 20, 2), np.arange(1, 20, 2))]
    assert hf.evaluate(NEAREST, X, y, groups=groups, cv=given).n_leaked == 0


def test_the_seed_changes_the_folds():
    random = np.random.default_rng(0)
    groups = np.arange(10).repeat(random.integers(120, 150, 10))
    y = random.random(len(groups)) < random.uniform(0.3, 0.7, 10)[groups]
    partitions = {
        frozenset(frozenset(groups[test]) for _, test in stratified_folds(y, groups, 5, seed))
        for seed in range(20)
    }
    assert len(partitions) >= 18
    assert all(sorted(map(len, partition)) == [2] * 5 for partition in partitions)


@pytest.mark.parametrize("patients", [2, 3, 4])
def test_an_interval_from_few_patients_is_wide(patients):
    groups, y = np.arange(patients).repeat(100), np.arange(100 * patients) % 2
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    metrics = hf.evaluate(NEAREST, X, y, groups=groups, cv=patients).metrics
    assert not (metrics["high"] - metrics["low"] < 0.7).any()


def test_no_lesion_is_the_negative_class():
    y = np.array(["no lesion", "gbm"] * 5)
    assert hf.evaluate(NEAREST, np.arange(10)[:, None], y, cv=2).pos_label == "gbm"


def test_too_many_classes_are_refused_at_once():
    X, y = np.zeros((1500, 2)), np.arange(1500) % 150
    for use in (hf.SVMClassifierCV().fit, lambda X, y: hf.evaluate(NEAREST, X, y)):
        with pytest.raises(ValueError, match=r"150 classes.*limit"):
            use(X, y)
