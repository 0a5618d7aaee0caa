"""``predict_table``, and its summary for each scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..datasets import describe_rows
from ..engine import parts_with
from ..io import (
    UNNAMED,
    Scan,
    Series,
    Slice,
    as_rows,
    images_in,
    is_images,
    object_array,
    printable,
    rows_by_scan,
)
from ..recipes import scan_features
from ..scans import scans_in
from ._scores import predict_scores


def takes_scans(model: Any) -> bool:
    """Tell whether a model gives one answer for a whole scan, and not one for each slice."""
    return bool(scan_features(model))


def trained_on(model: Any) -> tuple[tuple[str, ...], str]:
    """Give the sequences and the plane in which a model takes scans."""
    first = next(iter(parts_with(model, "sequences_")), None)
    return (first.sequences_, first.plane_ or "axial") if first else ((UNNAMED,), "axial")


def slices_for(model: Any, scan: Scan) -> list[Slice]:
    """Cut a scan as the model's training data was, in the sequences that the model needs."""
    sequences, plane = trained_on(model)
    return (scan.select(sequences) if set(sequences) <= set(scan.sequences) else scan).slices(plane)


def predict_table(model: Any, X: Any) -> pd.DataFrame:
    """Predict images, and say which each row is.

    Parameters
    ----------
    model : fitted classifier
        A recipe, or any pipeline or search.
    X : images, or a table with a column of images
        A scan model gives a row for each ``Scan``. For any other, a ``Scan`` stands for its
        slices, in the plane and sequences that the model was trained on.

    Returns
    -------
    DataFrame
        A row for each image, with the columns path, slice, patient, predicted,
        ``proba_<class>`` and unfamiliar. A classifier with no probabilities gives
        ``score_<class>``. unfamiliar marks an image that is unlike the training data, whose
        prediction deserves no trust. It is missing for a model that is no recipe, or is from an
        earlier release.

    Examples
    --------
    >>> from hybridfeat import make_phantoms, make_recipe
    >>> data = make_phantoms(8, n_slices=2, random_state=0)
    >>> model = make_recipe("texture").fit(data.images, data.target)
    >>> list(predict_table(model, data.images))
    ['path', 'slice', 'patient', 'predicted', 'proba_normal', 'proba_tumor', 'unfamiliar']
    """
    check_is_fitted(model)
    X = [X] if isinstance(X, Scan) else X
    if takes_scans(model):
        return describe_rows(scans_in(X)).join(predict_scores(model, X, check=True))
    images = images_in(X) or as_rows(X)
    if any(isinstance(row, Scan) for row in images):
        cuts = (slices_for(model, row) if isinstance(row, Scan) else [row] for row in images)
        X = images = [image for cut in cuts for image in cut]
    if is_images(X) and not hasattr(X, "columns"):
        X = object_array(images)
    return describe_rows(images).join(predict_scores(model, X, check=True))


def summarise_scans(table: pd.DataFrame, images: Sequence[Slice]) -> pd.DataFrame:
    """Give each scan's slices by predicted class, and each class's mean and top probability.

    Blank slices are counted apart. There is no one verdict: a tumour fills few of the slices.
    A scan is unfamiliar if more than half of its other slices are.
    """
    summaries = []
    for scan, rows in rows_by_scan(images).items():
        if scan is None:
            continue
        shown = table.iloc[[row for row in rows if np.asarray(images[row]).any()]]
        summary: dict[str, Any] = {"path": printable(scan.path)}
        if "series" in table and isinstance(series := scan.volumes[0], Series):
            summary["series"] = series.about.uid
        summary |= {"patient": printable(scan.patient), "slices": len(rows)}
        summary["blank"] = len(rows) - len(shown)
        for column in table.filter(regex="^proba_"):
            label = column.removeprefix("proba_")
            summary[f"n_{label}"] = (shown["predicted"].astype(str) == label).sum()
            summary[f"mean_{label}"], summary[f"max_{label}"] = shown[column].agg(["mean", "max"])
        if "unfamiliar" in table and table["unfamiliar"].notna().all():
            summary["unfamiliar"] = shown.empty or bool(shown["unfamiliar"].mean() > 0.5)
        summaries.append(summary)
    found = pd.DataFrame(summaries)
    return found.assign(
        unfamiliar=pd.array(found.get("unfamiliar", [pd.NA] * len(found)), "boolean")
    )
