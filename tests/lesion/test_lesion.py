import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import hybridfeat as hf
from hybridfeat.engine import lay_over
from hybridfeat.lesion import _heads
from tests.helpers import TinyNet

DATA = hf.make_phantoms(32, n_slices=2, size=96, random_state=0)
TRAIN, TEST = DATA[:44], DATA[44:]
TUMORS = TEST.images[TEST.target == "tumor"]


def lesion(**params):
    return hf.LesionFeatures(TinyNet(), image_size=112, n_jobs=1).set_params(**params)


def undamped(model, table):
    return table @ np.linalg.inv(model.damping_(np.eye(table.shape[-1])))


def hits(model, images):
    return np.mean(
        [s.mask.flat[h.argmax()] for s, h in zip(images, model.locate(images), strict=True)]
    )


@pytest.fixture(scope="module")
def fitted():
    some = [image if i % 3 else image.without_mask() for i, image in enumerate(TRAIN.images)]
    return make_pipeline(lesion(), hf.SVMClassifier()).fit(some, TRAIN.target)


def test_it_learns_from_the_masks_that_there_are(fitted):
    assert fitted[0].n_masks_ == 29
    assert fitted.score(TEST.images, TEST.target) >= 0.9
    assert hits(fitted[0], TUMORS) >= 0.9
    assert hits(fitted[0], [image.turned(5) for image in TUMORS]) >= 0.8


def test_it_learns_from_labels_alone():
    model = make_pipeline(lesion(use_masks=False), hf.SVMClassifier()).fit(
        TRAIN.images, TRAIN.target
    )
    assert model[0].n_masks_ == 0
    assert model.score(TEST.images, TEST.target) >= 0.85


def test_test_masks_are_never_read(fitted):
    expected = fitted.predict_proba(TEST.images)
    for change in (
        hf.Slice.without_mask,
        lambda s: s.with_mask(~s.mask),
        lambda s: s.with_mask("gone.png"),
    ):
        assert_array_equal(fitted.predict_proba([change(image) for image in TEST.images]), expected)


def test_features_are_scaled_named_and_independent_of_the_batch(fitted):
    model = lesion(epochs=1)
    table = model.fit_transform(TRAIN.images, TRAIN.target)
    assert table.var(0).sum() == pytest.approx(1, rel=1e-3)
    shares = np.array([part.var(0).sum() for part in np.split(undamped(model, table), [8, 16], 1)])
    assert_allclose(shares / shares.sum(), np.array([1, 0.25, 0.1]) / 1.35, rtol=0.15)
    assert model.get_feature_names_out()[[0, 8, -1]].tolist() == [
        "lesion_0",
        "global_0",
        "lesion_dwt_s3_d_kurtosis",
    ]
    assert_allclose(
        fitted[0].transform(TEST.images[3:4]), fitted[0].transform(TEST.images)[3:4], atol=1e-4
    )


def test_a_patients_own_mask_does_not_shape_its_training_features():
    def raw(images):
        model = lesion(epochs=3)
        table = model.fit_transform(images, TRAIN.target, TRAIN.groups)
        return undamped(model, table) / (model.gain_ + 1e-30) + model.mean_

    own = TRAIN.groups == "phantom001"
    before = raw(TRAIN.images)
    after = raw(
        [s.with_mask(~s.mask) if mine else s for s, mine in zip(TRAIN.images, own, strict=True)]
    )
    change = np.abs(after - before).max(1)
    assert change[own].max() < 1e-5 < 1e-4 < np.median(change[~own])


def test_inner_scores_stay_at_chance_for_random_labels():
    y = np.random.default_rng(0).permutation(32).repeat(2) % 2
    model = lesion(use_masks=False, texture_weight=0)
    table = model.fit_transform(DATA.images, y, DATA.groups)
    scores = hf.evaluate(hf.SVMClassifier(), table, y, groups=DATA.groups, cv=4).predictions[
        "proba_1"
    ]
    assert roc_auc_score(y, scores) < 0.72


def test_folds_cost_one_pass_and_the_report_has_a_gallery(tmp_path):
    TinyNet.batches.clear()
    model = make_pipeline(lesion(epochs=1), hf.SVMClassifier())
    hf.evaluate(model, TEST.images, TEST.target, groups=TEST.groups, cv=3).to_html(
        tmp_path / "a.html"
    )
    assert sum(TinyNet.batches) == 2 * len(TEST)  # the image and its mirror image
    assert "Where the model looks" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("params", "views"),
    [
        ({}, 1),
        ({"mirror": True}, 2),
        ({"use_masks": False}, 2),
        ({"use_masks": False, "mirror": False}, 1),
    ],
)
def test_how_many_views_of_a_new_image_pass_the_network(params, views):
    model = lesion(epochs=1, **params).fit(TEST.images, TEST.target)
    hf.clear_cache()
    TinyNet.batches.clear()
    model.transform(TEST.images)
    assert sum(TinyNet.batches) == views * len(TEST)


def test_damping_brings_new_images_closer_to_their_mirror_images(fitted):
    def change(plain, mirrored):
        return np.square(plain - mirrored).sum() / plain.var(0).sum()

    features = fitted[0]
    tables = [features.transform([image.turned(view) for image in TEST.images]) for view in (0, 4)]
    deep, before = (
        [t[:, :16] for t in ts] for ts in (tables, undamped(features, np.array(tables)))
    )
    assert change(*deep) < 0.8 * change(*before)


def test_a_seed_gives_one_result_with_any_number_of_threads():
    a, b, c = (
        lesion(epochs=2, **params).fit_transform(TEST.images, TEST.target)
        for params in ({}, {"n_jobs": 2}, {"random_state": 1})
    )
    assert_allclose(a, b, atol=1e-4)
    assert not np.allclose(a, c, atol=1e-4)


def test_past_the_memory_limit_the_heads_train_on_a_sample(monkeypatch):
    monkeypatch.setattr(_heads, "TRAINING_BYTES", 20 * (2 * 8 * 8 * 8 * 2))
    model = lesion(epochs=1, cache=False)
    assert len(model.fit_transform(TRAIN.images, TRAIN.target)) == 44
    assert model.n_masks_ == 20


@pytest.mark.parametrize(
    ("backbone", "channels"),
    [
        ("vgg19", 1024),
        ("alexnet", 448),
        ("resnet18", 384),
        ("densenet121", 1536),
        ("efficientnet_b0", 152),
        ("dinov2", 768),
    ],
)
def test_any_backbone_works(backbone, channels):
    model = hf.LesionFeatures(backbone, weights="random", image_size=70, epochs=1, mirror=False)
    images = [*TEST.images[:4], np.zeros((33, 32))]
    table = model.fit_transform(images, [0, 0, 1, 1, 0])
    assert table.shape == (5, 2 * channels + 199)
    assert np.isfinite(table).all()
    assert model.locate(images).shape == (5, 96, 96)


@pytest.mark.parametrize("view", range(8))
def test_a_heat_map_lands_on_the_uncropped_image(view):
    pixels = np.zeros((70, 100), np.float32)
    pixels[5:65, 50:90] = np.random.default_rng(0).random((60, 40))
    image = hf.Slice(pixels).turned(view)
    cropped = hf.HeadCrop().transform([image])[0, 0]
    assert_array_equal(lay_over(np.asarray(cropped), cropped, image), np.asarray(image))


def test_the_plot_tints_the_lesion(fitted):
    rgb = hf.plot_heat_map(TUMORS[0], fitted[0].locate(TUMORS)[0]).images[0].get_array()
    tint = rgb[..., 0] - rgb[..., 2]
    assert tint[TUMORS[0].mask].mean() > 3 * tint.mean()


@pytest.mark.parametrize(
    ("y", "message"), [(None, "no labels"), ([0] * 20, "1 class"), ([0, 1], "shape")]
)
def test_bad_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        lesion().fit(TEST.images, y)
