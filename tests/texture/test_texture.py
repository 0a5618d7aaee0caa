import numpy as np
import pytest
import pywt
import torch
from curvelets.numpy import UDCT
from numpy.testing import assert_allclose
from scipy.stats import entropy

import hybridfeat as hf
from hybridfeat.texture._families import ALL_FAMILIES, Texture
from tests.helpers import picture, relative_error

IMAGES = np.random.default_rng(0).random((2, 64, 96), np.float32)


@pytest.mark.parametrize(
    ("wavelet", "mode"), [("db4", "periodization"), ("haar", "zero"), ("bior2.2", "symmetric")]
)
@pytest.mark.parametrize("images", [IMAGES, IMAGES[0, :61, :75]])
def test_dwt_matches_pywavelets(images, wavelet, mode):
    low, *details = pywt.wavedec2(images.astype(float), wavelet, mode, 3)
    for ours, theirs in zip(
        hf.dwt(images, wavelet=wavelet, mode=mode), [[low], *details], strict=True
    ):
        assert relative_error(torch.stack(ours), theirs) < 1e-5


@pytest.mark.parametrize("wedges", [(6, 12, 12), (6,), (12, 24), (6, 6, 6, 6)])
def test_curvelet_matches_curvelets(wedges):
    udct = UDCT((64, 96), angular_wedges_config=np.array([[n // 2] * 2 for n in wedges]))
    for ours, cones in zip(
        hf.curvelet(IMAGES, wedges=wedges), udct.forward(IMAGES[1].astype(float)), strict=True
    ):
        for band, expected in zip(ours, [wedge for cone in cones for wedge in cone], strict=True):
            assert relative_error(band[1], expected) < 1e-5


@pytest.mark.parametrize("directions", [(4, 8), (8, 16, 4), (32,)])
def test_contourlet_is_a_tight_frame_with_little_redundancy(directions):
    bands = hf.contourlet(IMAGES, directions=directions)
    coefficients = torch.cat([band.flatten() for scale in bands for band in scale])
    assert_allclose(hf.inverse_contourlet(bands), IMAGES, atol=1e-5)
    assert_allclose(coefficients.square().sum(), np.square(IMAGES).sum(), rtol=1e-5)
    assert len(coefficients) < IMAGES.size * 4 / 3


@pytest.mark.parametrize(("scale", "count", "frequency"), [(2, 8, 48), (1, 4, 16)])
def test_a_gratings_energy_lands_in_its_direction(scale, count, frequency):
    rows, columns = np.mgrid[:128, :128]
    across = frequency * np.linspace(-1, 1, count + 1)[1::2]
    waves = [(a, frequency) for a in across] + [(frequency, -a) for a in across]
    for direction, (u, v) in enumerate(waves):
        grating = np.cos(2 * np.pi * (u * rows + v * columns) / 128)
        assert (
            hf.contourlet(grating)[scale][direction].square().sum() > 0.9 * np.square(grating).sum()
        )


@pytest.mark.parametrize("transform", [hf.curvelet, hf.contourlet])
def test_sides_that_the_scales_do_not_divide_are_refused(transform):
    with pytest.raises(ValueError, match="multiple of"):
        transform(IMAGES[:, :62])


def test_named_statistics_match_their_definitions():
    image = picture(0, (224, 224)) / 255
    band = pywt.wavedec2(image, "db4", "periodization", 3)[2][1].ravel()
    expected = {
        "magnitude": np.log(np.abs(band).mean()),
        "rms": np.log(np.sqrt(np.mean(band**2))),
        "entropy": entropy(band**2) - np.log(band.size),
        "kurtosis": np.log(np.mean(band**4) / np.mean(band**2) ** 2),
    }
    row = hf.DWTFeatures().set_output(transform="pandas").transform([image]).iloc[0]
    assert_allclose(
        [row[f"dwt_s2_v_{name}"] for name in expected], list(expected.values()), atol=1e-4
    )


def test_texture_is_its_three_parts_on_awkward_images():
    images = [
        np.zeros((20, 20)),
        np.full((9, 9), 7),
        *(picture(0, s) for s in [(33, 32), (155, 240), (1446, 1920)]),
    ]
    parts = [hf.ContourletFeatures(), hf.CurveletFeatures(), hf.DWTFeatures()]
    blocks = [part.transform(images) for part in parts]
    assert [block.shape[1] for block in blocks] == [38, 121, 40]
    assert np.isfinite(np.hstack(blocks)).all()
    assert_allclose(
        hf.TextureFeatures(batch_size=1).transform(images), np.hstack(blocks), atol=1e-4
    )
    assert len(set(hf.TextureFeatures().get_feature_names_out())) == 199


def test_float32_is_close_to_float64():
    data = hf.make_phantoms(2, n_slices=1, size=224, random_state=0)
    images = torch.from_numpy(np.stack([np.asarray(s) for s in data.images]))[:, None].double()
    texture = Texture(ALL_FAMILIES, 224)
    assert (
        relative_error(
            hf.TextureFeatures().transform(data.images), texture.features(texture.cells(images))
        )
        < 1e-5
    )


def test_a_weight_map_selects_the_region_described():
    texture = Texture(ALL_FAMILIES, 128)
    noise = torch.from_numpy(picture(0, (1, 1, 128, 128)) / 255)
    half = noise * (torch.arange(128) < 64)
    whole = texture.features(texture.cells(half))
    assert_allclose(
        texture.features(texture.cells(half, 8), torch.ones(1, 8, 8).double()), whole, atol=1e-6
    )
    left = torch.zeros(1, 8, 8).double()
    left[..., 1:3] = 1
    inside, plain = (texture.features(texture.cells(x, 8), left) for x in (half, noise))
    assert (inside - plain).abs().mean() < 0.1 * (whole - plain).abs().mean()


def test_the_compiled_path_agrees_with_float64(phantoms):
    images = [np.asarray(image) for image in phantoms.images[:3]]
    images += [np.zeros((64, 64), np.float32), np.eye(64, dtype=np.float32)]
    texture = Texture(ALL_FAMILIES, 64)
    exact = texture.features(texture.cells(torch.tensor(np.stack(images))[:, None].double()))
    for precision in ("auto", "float32"):
        actual = hf.TextureFeatures(image_size=64, precision=precision).transform(images)
        np.testing.assert_allclose(actual, exact, atol=3e-4)
