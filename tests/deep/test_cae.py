import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hybridfeat as hf


def test_it_learns_to_reconstruct_unseen_phantoms():
    data = hf.make_phantoms(24, n_slices=2, size=32, random_state=0)
    model = hf.CAEFeatures(image_size=32, learning_rate=3e-3).fit(data.images[:40])
    originals = np.stack([np.asarray(image) for image in data.images[40:]])
    error = ((model.reconstruct(data.images[40:]) - originals) ** 2).mean()
    assert error < 0.2 * originals.var()
    assert model.history_["val_loss"][-1] < model.history_["val_loss"][0] / 3


def test_the_columns_are_cell_means_of_a_56_x_56_x_64_latent(phantoms):
    X = phantoms.images[:4]
    model = hf.CAEFeatures(epochs=1).fit(X)
    latent, table = model.encode(X), model.set_output(transform="pandas").transform(X)
    assert latent.shape == (4, 56, 56, 64)
    assert table.shape == (4, 1024)
    assert_allclose(table["cae_5_1_2"], latent[:, 14:28, 28:42, 5].mean((1, 2)), atol=1e-6)
    assert_array_equal(hf.CAEFeatures(epochs=1).fit_transform(X), table)
    assert not np.array_equal(hf.CAEFeatures(epochs=1, random_state=1).fit_transform(X), table)


def test_the_recipe_has_1223_columns(phantoms):
    model = hf.make_recipe("cae-hybrid").set_params(features__deep__epochs=1)
    model.fit(phantoms.images[:12], phantoms.target[:12])
    assert model["features"].transform(phantoms.images[12:14]).shape == (2, 1223)


def test_a_size_that_pooling_would_cut_is_refused(phantoms):
    with pytest.raises(ValueError, match="multiple of 4"):
        hf.CAEFeatures(image_size=150).fit(phantoms.images)
