import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hybridfeat as hf


def test_it_learns_to_reconstruct_unseen_phantoms():
    data = hf.make_phantoms(24, n_slices=2, size=32, random_state=0)
    model = hf.CAEFeatures(image_size=32, learning_rate=3e-3).fit(data.images[:40])
    originals = np.stack([np.asarray(image) for image in data.images[40:]])
    error = ((model.reconstruct(data.images[40:]) - originals) ** 2).mean()
    assert error < 0.2 * originals.var()
    assert model.history_["val_loss"][-1] < model.history_["val_loss"][0] / 3


def test_the_columns_are_statistics_of_rings_around_the_head(phantoms):
    X = phantoms.images[:2]
    model = hf.CAEFeatures(epochs=1).set_output(transform="pandas").fit(X)
    table, latent = model.transform(X), model.encode(hf.HeadCrop().transform(X))
    assert table.shape == (2, 1024)
    smooth = sliding_window_view(latent, (4, 4), (1, 2)).mean((4, 5))
    for name, maps in {"mean": latent, "std": latent, "max": smooth, "min": smooth}.items():
        half = maps.shape[1] / 2
        radii = np.hypot(*(np.indices(maps.shape[1:3]) + 0.5 - half)) / half
        for ring in range(4):
            inside = np.digitize(radii, [0.3, 0.55, 0.75]) == ring
            columns = table[[f"cae_{channel}_ring{ring}_{name}" for channel in range(64)]]
            assert_allclose(columns**2, getattr(np, name)(maps[:, inside], 1), atol=1e-5)


def test_the_columns_do_not_depend_on_where_the_head_lies(phantoms):
    head = np.asarray(phantoms.images[0])
    moved = [np.pad(head, margins) for margins in [((8, 40), (40, 8)), ((30, 18), (9, 39))]]
    first, second = hf.CAEFeatures(epochs=1, image_size=32).fit_transform(moved)
    assert first.std() > 0
    assert_allclose(first, second, atol=1e-3)


def test_with_a_grid_the_columns_are_cell_means_of_a_56_x_56_x_64_latent(phantoms):
    X = phantoms.images[:4]
    model = hf.CAEFeatures(grid=4, epochs=1).fit(X)
    latent, table = model.encode(X), model.set_output(transform="pandas").transform(X)
    assert latent.shape == (4, 56, 56, 64)
    assert table.shape == (4, 1024)
    assert_allclose(table["cae_5_1_2"], latent[:, 14:28, 28:42, 5].mean((1, 2)), atol=1e-6)
    assert_array_equal(clone(model).fit_transform(X), table)
    assert not np.array_equal(clone(model).set_params(random_state=1).fit_transform(X), table)


def test_the_recipe_has_1223_columns(phantoms):
    model = hf.make_recipe("cae-hybrid").set_params(features__deep__epochs=1)
    model.fit(phantoms.images[:12], phantoms.target[:12])
    assert model["features"].transform(phantoms.images[12:14]).shape == (2, 1223)


def test_a_size_that_pooling_would_cut_is_refused(phantoms):
    with pytest.raises(ValueError, match="multiple of 4"):
        hf.CAEFeatures(image_size=150).fit(phantoms.images)
