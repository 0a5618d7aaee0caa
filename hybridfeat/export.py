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
from .io import check_writable, first_few, replacing, write_csv
from .scans import ScanFeatures, scans_in

_DESCRIPTION = ["path", "slice", "patient", "label"]
_FORMATS = (".csv", ".npz", ".parquet")


def export_features(
    transformer: FrozenTransformer | HybridFeatures | ScanFeatures,
    data: Dataset,
    path: str | os.PathLike[str],
) -> tuple[int, int]:
    """Write each image's path, slice, patient, label and features to CSV, NPZ or Parquet.

    ``HybridFeatures`` gives its parts' columns before scaling and PCA: those belong inside the
    folds of whatever reads the file. ``ScanFeatures`` gives a row for each scan, with each column
    in its own unit and a missing sequence left empty. The file appears whole or not at all.
    Returns the numbers of rows and of features.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(f"{path} must end in {', '.join(_FORMATS)}.")
    check_writable(path)
    measure = _of_scans if isinstance(transformer, ScanFeatures) else _of_slices
    features, names = measure(transformer, data)
    about = data.frame.reindex(columns=_DESCRIPTION)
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


def _of_slices(transformer: Any, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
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
    return features, np.concatenate([part.get_feature_names_out() for part in parts])


def _of_scans(transformer: Any, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Measure in the given masks or over the head. A region that is found would be learned."""
    scans, transformer = scans_in(data.images), clone(transformer)
    unmasked = [scan.name for scan in scans if not transformer.has_mask(scan)]
    if transformer.region == "found" or (
        transformer.region == "auto" and 0 < len(unmasked) < len(scans)
    ):
        lacking = f"{first_few(unmasked, 3)} lack a mask. " if unmasked else ""
        raise ValueError(
            f"{lacking}A region that is found is learned from the data, so a file of its features "
            "would leak that into any later test. Export only the scans that have masks, or use "
            'ScanFeatures(region="head").'
        )
    table = transformer.fit_measure(data.frame.assign(image=data.images))
    return table, transformer.get_feature_names_out()
