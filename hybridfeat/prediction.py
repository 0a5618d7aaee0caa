"""A trained model on new files: a table of slices, a summary of volumes, and heat maps."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from .datasets import Dataset, load_dataset
from .datasets._rows import UnnamedModality
from .evaluation.plots import fitted_parts, overlay
from .io import Slice
from .io._files import stem_of
from .io._output import replacing
from .io._slice import PathLike

_HEAT_BATCH = 64


def load_inputs(
    paths: Sequence[PathLike], modality: str | None, trained_on: str | None, plane: str
) -> Dataset:
    """List the slices of all paths. Among several sequences, take the model's unless told."""

    def load(path: PathLike) -> Dataset:
        try:
            return load_dataset(path, modality=modality or trained_on, plane=plane)
        except UnnamedModality:
            if modality:
                raise
            return load_dataset(path, plane=plane)

    parts = [load(path) for path in paths]
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    return Dataset(np.concatenate([part.images for part in parts]), None, None, frame)


def predict_slices(model: Any, data: Dataset) -> pd.DataFrame:
    """Give path, slice, predicted and ``proba_<class>``; also series, if a folder has several."""
    if not hasattr(model, "predict_proba"):
        raise ValueError("This model gives no probabilities. Save a classifier that does.")
    probabilities = pd.DataFrame(model.predict_proba(data.images), columns=model.classes_)
    table = data.frame[["path", "slice"]].assign(predicted=model.predict(data.images))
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
