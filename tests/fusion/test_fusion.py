import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import hybridfeat as hf
from tests.helpers import tiny_deep, tiny_hybrid

X = np.random.default_rng(0).normal(size=(60, 10)) * np.logspace(-6, 6, 10)


def test_full_rank_fusion_only_scales_and_rotates():
    fused = hf.SerialFusion([6, 4]).fit_transform(X)
    assert_allclose(fused.var(0).sum(), 1)
    assert_allclose(pdist(fused), pdist(scale(X)) / np.sqrt(10))


def test_blocks_are_reduced_as_pca_does_and_weighted():
    fused = hf.SerialFusion([6, 4], n_components=[2, 5], weights=[3, 1]).fit_transform(X)
    expected = PCA(2).fit_transform(scale(X[:, :6]))
    assert_allclose(fused[:, :2], expected * np.sqrt(0.75 / expected.var(0).sum()))
    assert_allclose(fused[:, 2:].var(0).sum(), 0.25)
    assert not fused[:, -1].any()


def test_columns_that_few_rows_cannot_fill_are_zero_for_new_rows_too():
    fusion = hf.SerialFusion([9, 1]).fit(np.column_stack([X[:4, :9], np.full(4, 0.1)]))
    assert fusion.n_components_ == (3, 0)
    assert_array_equal(fusion.transform(X).any(0), np.arange(10) < 3)


@pytest.mark.parametrize(
    "params",
    [{"block_sizes": [3, 3]}, {"n_components": [1, 1]}, {"n_components": 0}, {"weights": [-1]}],
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        hf.SerialFusion(**params).fit(X)


def test_twelve_images_give_1223_named_columns_the_same_each_time(phantoms):
    def run():
        model = hf.HybridFeatures(cache=False).set_params(
            deep__weights="random", deep__image_size=32
        )
        assert model.fit(phantoms.images[:12]).n_components_ == (11, 11)
        return model.set_output(transform="pandas").transform(phantoms.images[10:16])

    table = run()
    assert table.shape == (6, 1223)
    assert table.columns[[0, 1024, -1]].tolist() == ["deep_pc0", "texture_pc0", "texture_pc198"]
    assert np.isfinite(table).all(axis=None)
    assert_array_equal(run(), table)


def test_settings_reach_the_parts_without_changing_them(phantoms, tmp_path):
    model = tiny_hybrid(cache=tmp_path).fit(phantoms.images)
    assert len(list(tmp_path.iterdir())) == 2
    assert model.deep.cache is True


def test_a_part_can_be_dropped_or_be_any_transformer(phantoms):
    learned = make_pipeline(hf.HeadCrop(), tiny_deep(), PCA(3))
    model = hf.HybridFeatures(learned, texture="drop", n_components=None)
    assert model.fit_transform(phantoms.images).shape == (48, 3)


def test_groups_reach_a_composite_part(phantoms):
    class Witness(hf.SerialFusion):
        def fit(self, X, y=None, groups=None):
            self.groups_ = groups
            return super().fit(X)

    model = hf.HybridFeatures(make_pipeline(tiny_deep(), Witness()), texture="drop")
    model.fit(phantoms.images, phantoms.target, phantoms.groups)
    assert_array_equal(model.transformers_["deep"][-1].groups_, phantoms.groups)


def test_settings_can_change_after_fitting(phantoms, tmp_path):
    tiny_hybrid().fit(phantoms.images).set_params(cache=tmp_path).transform(phantoms.images)
    assert any(tmp_path.iterdir())
