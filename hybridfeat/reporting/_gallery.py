"""Held-out images for the report: the errors, and where the model looks."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.utils import _safe_indexing

from ..evaluation import Scores, confidence_bins
from ..io import Scan, Slice
from ..prediction import can_locate, locate
from ._heat_maps import first_sequence, overlay

_GALLERY = 12


def embedded(kind: str, content: bytes) -> str:
    """Give a picture as an address that needs no other file."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(pixels: np.ndarray) -> str:
    picture = Image.fromarray((255 * pixels).astype(np.uint8))
    picture.thumbnail((256, 256))
    picture.save(content := io.BytesIO(), "JPEG", quality=85)
    return embedded("jpeg", content.getvalue())


def _scored(e: Scores) -> pd.DataFrame:
    confidence = confidence_bins(e.outcomes)[0] if e.outcomes.are_probabilities else np.nan
    return e.scored.assign(confidence=confidence, row=e.scored.index)


def errors(e: Scores) -> list[dict[str, Any]]:
    """The most confident errors, one per patient."""
    table = _scored(e).query("true != predicted")
    table = table.sort_values("confidence", ascending=False, kind="stable")
    return _cards(e, table.drop_duplicates("group"), heat=False)


def heat_maps(e: Scores) -> list[dict[str, Any]]:
    """Held-out images drawn at random, the classes in turn, if the model can locate."""
    if not e.study.images or e.study.has_scans or not can_locate(e.models[0]):
        return []
    table = _scored(e).sample(frac=1, random_state=0).drop_duplicates(["group", "true"])
    return _cards(e, table.iloc[table.groupby("true").cumcount().argsort(kind="stable")], heat=True)


def _cards(e: Scores, table: pd.DataFrame, heat: bool) -> list[dict[str, Any]]:
    cards = table.head(_GALLERY).to_dict("records")
    for card in cards:
        image = e.study.images[card["row"]] if e.study.images else None
        card["name"] = image.name if image and image.path else f"row {card['row']}"
        if e.unit == "patient":
            card["name"] = card["group"]
        if image:
            pixels, model = first_sequence(_shown(image)), e.models[card["model"]]
            if heat and can_locate(model):
                X = _safe_indexing(e.study.X, [card["row"]])
                pixels = overlay(pixels, locate(model, X)[0])
            card["picture"] = _picture(pixels)
    return cards


def _shown(image: Slice | Scan) -> Slice:
    """A scan is shown where its lesion is largest, or else in its middle."""
    if isinstance(image, Slice):
        return image
    if image.mask_volume is None or not (areas := image.mask_volume.voxels().sum((1, 2))).any():
        return image.middle_slice()
    return image.slice_at(int(areas.argmax()), "axial")
