"""``load_dataset`` recognises a layout and hands it to its reader."""

import os
import warnings
from collections import Counter
from dataclasses import replace
from numbers import Integral

from ..io._files import kind_of, list_files
from ..io._slice import PathLike
from ..io._volumes import check_plane
from ._collections import brats_rows, figshare_rows, lgg_rows
from ._dataset import Dataset, Row, from_rows
from ._folders import folder_rows, place_of
from ._manifest import manifest_rows
from ._names import some, split_of
from ._rows import Reader


def load_dataset(
    path: PathLike,
    *,
    modality: str | int | None = None,
    plane: str = "axial",
    min_tumor_area: int = 1,
    labels: bool = True,
) -> Dataset:
    """List the slices of a download or a manifest, with their labels, patients and masks.

    Parameters
    ----------
    path : path
        A manifest, a folder that holds ``manifest.csv``, a BraTS, TCIA LGG or figshare download,
        a DICOM tree, class folders, a folder with no labels, or one image or volume.
    modality : str or int, optional
        For BraTS and TCIA LGG: "flair" (the default), "t2", "t1c" or "t1". For DICOM: the
        description of the series to keep. For 4-D or colour files: a channel number.
    plane : {"axial", "coronal", "sagittal"}
        How volumes are cut.
    min_tumor_area : int
        Where masks give the labels, the fewest mask pixels that make a slice "tumor".
        By default any tumour counts.
    labels : bool
        False only lists the images, for prediction: folders may lie in any way, and a manifest
        needs only its column ``path``.
    """
    check_plane(plane)
    if not isinstance(min_tumor_area, Integral) or min_tumor_area < 1:
        raise ValueError(f"min_tumor_area={min_tumor_area!r} must be 1 or more pixels.")
    path = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path} does not exist. Name a data folder or a manifest.")
    data = from_rows(_rows(path, Reader(modality, plane, min_tumor_area, labels)))
    if not labels:
        return replace(data, target=None)
    if data.target is None and data.frame["label"].notna().any():
        lacking = data.frame.loc[data.frame["label"].isna(), "patient"].unique()
        warnings.warn(
            f"The data set has no target, because masks are missing for {some(list(lacking))}. "
            "Its frame has the labels that are known; load those cases alone to train on them.",
            stacklevel=2,
        )
    return data


def _rows(path: str, reader: Reader) -> list[Row]:
    for name in sorted(os.listdir(path), reverse=True) if os.path.isdir(path) else ():
        if name.lower() == "manifest.csv":
            return manifest_rows(os.path.join(path, name), reader)
    if path.lower().endswith((".csv", ".tsv", ".txt")) and os.path.isfile(path):
        return manifest_rows(path, reader)
    root, files = (
        (path, list_files(path)) if os.path.isdir(path) else (os.path.dirname(path), [path])
    )
    # A volume that is named outright is read as it is, whichever sequence its name gives.
    rows = (
        (brats_rows(files, reader) if root == path else [])
        or lgg_rows(files, reader)
        or figshare_rows(files, reader)
    )
    for row in rows:
        row["split"] = next(filter(None, map(split_of, place_of(row["image"].path, root))), None)
    rows = rows or folder_rows(root, files, reader)
    if not rows:
        endings = Counter(os.path.splitext(f)[1] or "no ending" for f in files if not kind_of(f))
        found = some([f"{count} x {ending}" for ending, count in endings.most_common()])
        raise ValueError(
            f"No images in {path}; found {found or 'nothing to read'}. Accepted: a CSV manifest "
            "(path, label), BraTS, TCIA LGG (kaggle_3m), figshare .mat files, DICOM trees, and "
            "pictures or volumes, loose or in class folders. Unpack archives first."
        )
    return rows
