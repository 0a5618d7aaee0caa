"""Features as a table in a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .datasets import Dataset
from .engine import FrozenTransformer
from .fusion import HybridFeatures, extract_blocks
from .io import check_writable, replacing, write_csv

_DESCRIPTION = ["path", "slice", "patient", "label"]
_FORMATS = (".csv", ".npz", ".parquet")


def export_features(
    transformer: FrozenTransformer | HybridFeatures, data: Dataset, path: str | os.PathLike[str]
) -> tuple[int, int]:
    """Write each image's path, slice, patient, label and features to CSV, NPZ or Parquet.

    ``HybridFeatures`` gives its parts' columns before scaling and PCA: those belong inside the
    folds of whatever reads the file. The file appears whole or not at all. Returns the numbers of
    images and of features.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"{path} must end in {', '.join(_FORMATS)}.")
    check_writable(path)
    parts = (
        list(transformer.parts().values())
        if isinstance(transformer, HybridFeatures)
        else [transformer]
    )
    if not all(isinstance(part, FrozenTransformer) for part in parts):
        raise ValueError(
            "These features are learned from the data, so a file of them would leak it into any "
            "later test. Export the hybrid, deep, texture or radiomics features."
        )
    parts = [clone(part) for part in parts]
    features = np.hstack(extract_blocks(parts, list(data.images), training=(None, None)))
    names = np.concatenate([part.get_feature_names_out() for part in parts])
    about = data.frame[_DESCRIPTION]
    if suffix == ".npz":
        columns: dict[str, Any] = {
            name: about[name].fillna("").to_numpy(str) for name in ("path", "patient", "label")
        }
        columns["slice"] = about["slice"].fillna(-1).to_numpy(int)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez(file, features=features, feature_names=names.astype(str), **columns)
        return features.shape
    table = pd.concat([about, pd.DataFrame(features, columns=names, copy=False)], axis=1)
    if suffix == ".csv":
        write_csv(table, path)
    else:
        with replacing(path) as temporary:
            table.to_parquet(temporary, index=False, use_dictionary=_DESCRIPTION)
    return features.shape
