import numpy as np
import pytest
from scipy import stats

import hybridfeat as hf


def features(image):
    model = hf.RadiomicFeatures(image_size=len(image)).set_output(transform="pandas")
    return model.transform([image]).iloc[0]


def test_first_order_statistics_match_scipy():
    image = np.random.default_rng(0).random((64, 64)) ** 2
    values, row = np.asarray(hf.Slice(image)).ravel(), features(image)
    assert row["firstorder_skewness"] == pytest.approx(stats.skew(values), rel=1e-4)
    assert row["firstorder_kurtosis"] == pytest.approx(stats.kurtosis(values) + 3, rel=1e-4)
    assert row["firstorder_p50"] == pytest.approx(np.median(values))


def test_stripes_have_the_contrast_that_counting_gives():
    row = features(np.tile([0.0, 1.0], (64, 32)))
    assert row["glcm_contrast_d1"] == pytest.approx(31**2 * 3 / 4)  # in three directions of four
    assert row.filter(like="lbp_r1").sum() == pytest.approx(1)


def test_quarter_turns_change_nothing_and_a_blank_image_is_finite(phantoms):
    image = np.asarray(phantoms.images[5])
    np.testing.assert_allclose(features(np.rot90(image)), features(image), rtol=1e-3, atol=2e-3)
    assert np.isfinite(features(np.zeros((32, 32)))).sum() == 57
