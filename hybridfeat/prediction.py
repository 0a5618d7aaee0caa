"""A trained model on new files: a table of slices, a summary of volumes, and heat maps."""

import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.compose import ColumnTransformer

from ._engine.base import TakesImages
from ._walk import in_use, last_step
from .datasets import Dataset, load_dataset
from .datasets._rows import UnnamedModality, owner_and_sequence, sequence_name
from .evaluation.plots import fitted_parts, overlay
from .io import Slice, object_array
from .io._errors import ImageError
from .io._files import kind_of, stem_of
from .io._output import replacing
from .io._pictures import read_picture
from .io._slice import PathLike

_HEAT_BATCH = 64


def _sequence(image: Slice) -> str:
    return owner_and_sequence(image.path or "")[1]


def how_read(data: Dataset, modality: str | None) -> dict[str, Any]:
    """Record the sequence, channel and plane of training data, so that new data is read alike."""
    first, named = data.images[0], {_sequence(image) for image in data.images}
    if modality is None and len(named) == 1:
        # Of data that is given no modality, only TCIA LGG is read by channel.
        modality = named.pop() or (None if first.channel is None else "flair")
    return {"modality": modality, "channel": first.channel, "plane": first.plane}


def load_inputs(
    paths: Sequence[PathLike], trained: Mapping[str, Any], modality: str | None, plane: str | None
) -> Dataset:
    """List the slices of all paths, each once. Unless told, read them as ``how_read`` recorded."""
    read = partial(load_dataset, plane=plane or trained.get("plane", "axial"), labels=False)
    parts = [
        read(path, modality=modality) if modality else _as_trained(path, read, trained)
        for path in paths
    ]
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    images = object_array(image.without_mask() for part in parts for image in part.images)
    return Dataset(images, None, None, frame)[~pd.Series(images).duplicated().to_numpy()]


def _as_trained(
    path: PathLike, read: Callable[..., Dataset], trained: Mapping[str, Any]
) -> Dataset:
    modality, channel = trained.get("modality"), trained.get("channel")
    try:
        data = read(path, modality=modality)
    except (UnnamedModality, ImageError):  # it has one sequence, or one channel
        data = read(path)
    wanted = sequence_name(modality) if modality and not modality.isdecimal() else None
    if other := next((s for s in data.images if wanted and _sequence(s) not in ("", wanted)), None):
        message = f"The model was trained on {wanted}, but {other.path} is {_sequence(other)}."
        if os.path.isdir(path):
            raise ValueError(f"{message} To predict it all the same, give --modality.")
        warnings.warn(message, stacklevel=2)
    if channel is None:
        return data
    return replace(data, images=object_array(_in_channel(s, channel) for s in data.images))


def _in_channel(image: Slice, channel: int) -> Slice:
    """Take that channel of a picture that has it, and the whole of a grey one."""
    if kind_of(image.files[0]) != "picture":
        return image
    return replace(image, channel=channel if read_picture(image.source).ndim == 3 else None)


def predict_slices(model: Any, data: Dataset) -> pd.DataFrame:
    """Give path, slice, predicted and ``proba_<class>``; also series, if a folder has several."""
    if not hasattr(model, "predict_proba"):
        raise ValueError("This model gives no probabilities. Save a classifier that does.")
    parts = in_use(model)
    if not any(isinstance(part, TakesImages) for part in parts) or any(
        isinstance(part, ColumnTransformer) for part in parts
    ):
        raise ValueError("This model takes a table, not images alone. Use it from Python.")
    model, X = last_step(model, data.images)
    probabilities = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    table = data.frame[["path", "slice"]].assign(predicted=model.predict(X))
    if "series" in data.frame and table.duplicated(["path", "slice"]).any():
        table.insert(1, "series", data.frame["series"])
    return table.join(probabilities.add_prefix("proba_"))


def summarise_volumes(table: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Give each volume's slices by predicted class, and each class's mean and top probability.

    Blank slices are counted apart. There is no one verdict: a tumour fills few of the slices.
    """
    table = table[table["slice"].notna()]
    blank = np.array([not np.asarray(data.images[row]).any() for row in table.index], bool)
    columns: dict[str, Any] = {"slices": (1, "sum"), "blank": (blank, "sum")}
    for name in table.filter(regex="^proba_"):
        label, chance = name.removeprefix("proba_"), table[name].mask(blank)
        columns[f"n_{label}"] = (table["predicted"].astype(str) == label) & ~blank, "sum"
        columns[f"mean_{label}"], columns[f"max_{label}"] = (chance, "mean"), (chance, "max")
    keys = [key for key in ("path", "series") if key in table]
    values = table[keys].assign(**{name: value for name, (value, _) in columns.items()})
    summary = values.groupby(keys, sort=False, dropna=False)
    return summary.agg({name: how for name, (_, how) in columns.items()}).reset_index()


def find_locator(model: Any) -> Any:
    if (locator := next(fitted_parts(model, "locate"), None)) is None:
        raise ValueError(
            "This model makes no heat maps. The recipes lesion, finetune, cae-vgg and capsnet do."
        )
    return locator


def write_heat_maps(locator: Any, images: Sequence[Slice], folder: PathLike) -> None:
    """Write each image, tinted by its heat map, as ``<row>_<name>[_<slice>].png``."""
    for start in range(0, len(images), _HEAT_BATCH):
        batch = list(images[start : start + _HEAT_BATCH])
        for row, (image, heat) in enumerate(zip(batch, locator.locate(batch), strict=True), start):
            name = re.sub(r"[^\w-]+", "-", stem_of(image.path or ""))[:60]
            name += "" if image.index is None else f"_{image.index}"
            picture = Image.fromarray(np.uint8(255 * overlay(np.asarray(image), heat)))
            with replacing(Path(folder, f"{row:05d}_{name}.png")) as temporary:
                picture.save(temporary, compress_level=1)
