"""The size and format of images, which can give their source away."""

from collections.abc import Iterable

from PIL import Image

from ._errors import reading
from ._files import kind_of
from ._slice import Slice


def form_of(slices: Iterable[Slice]) -> list[tuple[int, int, str]]:
    """Give each image's height, width and format. Of PNG, JPEG and BMP only the header is read."""
    known: dict[object, tuple[int, int, str]] = {}
    forms = []
    for image in slices:
        key = id(image.source), image.plane
        if key not in known:
            known[key] = _form(image)
        forms.append(known[key])
    return forms


def _form(image: Slice) -> tuple[int, int, str]:
    path = image.files[0] if image.files else ""
    if path.lower().endswith((".png", ".jpg", ".jpeg", ".bmp")):
        with reading(path), Image.open(path) as picture:
            return picture.height, picture.width, f"{picture.format} {picture.mode}"
    pixels = image.stored()
    return pixels.shape[0], pixels.shape[1], f"{path and kind_of(path)} {pixels.dtype}"
