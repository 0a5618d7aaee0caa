import pickle
import struct
import zlib

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import hybridfeat as hf
from hybridfeat.io import as_slices
from tests.helpers import picture, save, scaled

P = picture()
RGB = np.dstack([P] * 3)


def save_with_palette(path):
    """The palette runs from white to black, so that reading its indices gives the wrong pixels."""
    image = Image.fromarray(255 - P)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(path)


WRITERS = {
    "8.png": lambda path: save(path, P),
    "16.png": lambda path: save(path, P.astype(np.uint16) * 200),
    "float32.tif": lambda path: save(path, P.astype(np.float32) * 31.7 - 400),
    "float64.tiff": lambda path: tifffile.imwrite(path, P / 7e5),
    "lzw.tif": lambda path: save(path, P, compression="tiff_lzw"),
    "rgb16.tif": lambda path: tifffile.imwrite(path, RGB.astype(np.uint16) * 3),
    "planar.tif": lambda path: tifffile.imwrite(
        path, RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    ),
    "inverted.tif": lambda path: tifffile.imwrite(path, 255 - P, photometric="miniswhite"),
    "rgb16.png": lambda path: path.write_bytes(imagecodecs.png_encode(RGB.astype(np.uint16) * 3)),
    "rgb.png": lambda path: save(path, RGB),
    "rgba.png": lambda path: save(path, np.dstack([RGB, 0 * P + 255])),
    "palette.png": save_with_palette,
    "palette.tif": save_with_palette,
    "plain.bmp": lambda path: save(path, P),
    "png named.jpg": lambda path: save(path, P, format="PNG"),
    "png named.tif": lambda path: save(path, P, format="PNG"),
    "scan [é] (1).PNG": lambda path: save(path, P),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_encoding_gives_the_same_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    image = hf.read_image(tmp_path / name)
    assert image.dtype == np.float32
    assert_allclose(image, scaled(P), atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_orientation_tags_are_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    p = hf.read_image(save(tmp_path / f"plain{name}", P))
    upright = [
        p,
        p[:, ::-1],
        p[::-1, ::-1],
        p[::-1],
        p.T,
        np.rot90(p, -1),
        p[::-1, ::-1].T,
        np.rot90(p),
    ]
    assert_array_equal(hf.read_image(save(tmp_path / name, P, exif=exif)), upright[orientation - 1])


def test_hot_pixels_do_not_set_the_range():
    hot = P.astype(float)
    hot[0, :3] = 1e5, 6e4, -9e3
    assert_allclose(np.asarray(hf.Slice(hot))[1:], scaled(P)[1:], atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_scaling_is_idempotent_and_blind_to_units(seed):
    values = np.random.default_rng(seed).standard_t(2, (50, 50))
    once = np.asarray(hf.Slice(values))
    assert_array_equal(np.asarray(hf.Slice(once)), once)
    assert_allclose(np.asarray(hf.Slice(values * 1e3 + 1e9)), once, atol=1e-6)


def test_every_form_of_x_gives_the_same_features(tmp_path):
    frozen = P.copy()
    frozen.flags.writeable = False
    path = save(tmp_path / "a.png", P)
    forms = [
        P[None], RGB[None], P[None, ..., None], [P.tolist()], [frozen], [np.asfortranarray(P)],
        [P.astype(">f4")], [P[::-1].copy()[::-1]], [Image.fromarray(RGB)], [path], [str(path)],
        np.array([str(path)]), pd.Series([path], [7]), pd.DataFrame({"a": [hf.Slice(path)]}),
    ]  # fmt: skip
    model = hf.DWTFeatures(image_size=32, cache=False)
    for X in forms:
        assert_array_equal(model.transform(X), model.transform([P]))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.zeros((5, 100)), "reshape"),
        (np.zeros((2, 3, 32, 32)), "channels last"),
        ([], "no images"),
        ("a.png", r"Pass \[X\]"),
        ([P, np.zeros(4)], "Image 1"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "2 columns"),
    ],
)
def test_wrong_shapes_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        as_slices(X)


def test_nan_is_background():
    head = np.where(P > 60, P, 0)
    assert_allclose(hf.Slice(np.where(head, head, np.nan)), scaled(head), atol=1e-6)


@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinite_pixels_name_the_image(tmp_path, value):
    bad = P.astype(np.float32)
    bad[3, 3] = value
    with pytest.raises(ValueError, match=r"bad\.tif has infinite"):
        hf.read_image(save(tmp_path / "bad.tif", bad))
    with pytest.raises(ValueError, match="image 1 of X has infinite"):
        hf.DWTFeatures().transform([P, bad])


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    content = save(tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(OSError, match=name):
        hf.read_image(tmp_path / name)


@pytest.mark.parametrize("side", [9000, 100_000])
def test_a_header_past_the_limit_is_refused(tmp_path, side):
    content = bytearray(save(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ValueError, match="limit"):
        hf.read_image(tmp_path / "a.png")


def test_a_slice_is_a_small_value(tmp_path):
    image = hf.Slice(save(tmp_path / "a.png")).with_mask(save(tmp_path / "m.png", P > 100))
    assert len(pickle.dumps(image)) < 1000
    assert pickle.loads(pickle.dumps(image)) == image != image.without_mask()
    assert_array_equal(image.mask, P > 100)
    assert image.without_mask().mask is None
    with pytest.raises(AttributeError):
        image.index = 2
    with pytest.raises(ValueError, match="one size"):
        _ = image.with_mask(P.T).mask


def test_views_compose_and_carry_the_mask():
    image = hf.Slice(P).with_mask(P == 255)
    assert len({np.asarray(image.turned(v)).tobytes() for v in range(8)}) == 8
    for first, second in np.ndindex(8, 8):
        twice = image.turned(first).turned(second)
        assert_array_equal(twice, hf.Slice(np.asarray(image.turned(first))).turned(second))
        assert_array_equal(twice.mask, np.asarray(twice) == 1)


def test_head_crop_removes_the_margin_and_keeps_the_mask_aligned():
    pixels = np.zeros((90, 120))
    pixels[20:80, 50:90], pixels[30:35, 60:66], pixels[2:5, 2:9] = (
        0.5,
        1,
        0.9,
    )  # head, lesion, caption
    ((cropped,), (blank,)) = hf.HeadCrop().transform(
        [hf.Slice(pixels).with_mask(pixels == 1), 0 * pixels]
    )
    image = np.asarray(cropped)
    assert 60 <= image.shape[0] == image.shape[1] <= 64
    assert np.count_nonzero(image) == 60 * 40
    assert_array_equal(cropped.mask, image == 1)
    assert not np.asarray(blank).any()


def test_masks_as_drawing_tools_save_them(tmp_path):
    mask = np.zeros(P.shape, np.uint8)
    mask[5:19, 9:30] = 1
    palette = Image.frombytes("P", P.shape[::-1], mask.tobytes())
    palette.putpalette([68, 1, 84, 250, 230, 30])
    palette.save(tmp_path / "palette.png")
    save(tmp_path / "alpha.png", np.dstack([0 * RGB + 255, 255 * mask]))
    save(tmp_path / "lossy.jpg", 255 * mask)
    save(tmp_path / "labels.jpg", mask * (1 + P % 4), format="PNG")
    for path in tmp_path.iterdir():
        assert_array_equal(hf.Slice(P).with_mask(path).mask, mask)
