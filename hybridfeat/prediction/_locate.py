"""``locate``: heat maps through any pipeline, over slices or in a scan's own space."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from ..engine import Locator, fitted_parts, inner_parts, lay_over, resize
from ..io import Scan, Slice, as_rows, images_in, object_array, rows_by_scan, sections
from ..recipes import scan_features
from ..scans import scans_in
from ._table import slices_for, takes_scans


def locate(model: Any, X: Any) -> Any:
    """Show where a model finds a lesion, or the evidence for its answer.

    Parameters
    ----------
    model : fitted estimator
        The recipes lesion, finetune, cae-vgg and capsnet can locate, also inside a pipeline, a
        search or ``Augmented``. The steps before them are applied, and ``HeadCrop`` is undone.
        The recipe scan gives the region that it measures, as 0 and 1.
    X : images, a Scan, or a list of scans

    Returns
    -------
    list of arrays, or nibabel image
        Each slice gives a map (H, W) in [0, 1], in its image's own shape. A scan gives a nibabel
        image on the grid of its file, which overlays that file in a viewer. Of several sequences,
        that is the model's first.

    Examples
    --------
    >>> locate(model, read_scan("flair.nii.gz")).to_filename("lesion.nii.gz")  # doctest: +SKIP
    """
    check_can_locate(model)
    if takes_scans(model):
        regions = scan_features(model)[0].regions(scans_in([X] if isinstance(X, Scan) else X))
        return regions[0] if isinstance(X, Scan) else regions
    if isinstance(X, Scan):
        slices = slices_for(model, X)
        return maps_to_nifti(
            slices[0].scan or X, zip(slices, heat_maps(model, slices), strict=True)
        )
    images = images_in(X) or as_rows(X)
    if any(isinstance(row, Scan) for row in images):
        return [locate(model, r) if isinstance(r, Scan) else locate(model, [r])[0] for r in images]
    return list(heat_maps(model, images, X if hasattr(X, "columns") else None))


def can_locate(model: Any) -> bool:
    return takes_scans(model) or any(isinstance(part, Locator) for part in fitted_parts(model))


def outlines_lesions(model: Any) -> bool:
    """Tell whether a model's heat maps are the chance of lesion, so that 0.5 outlines it."""
    if takes_scans(model):
        return scan_features(model)[0].region_ != "head"
    locators = (part for part in fitted_parts(model) if isinstance(part, Locator))
    return getattr(next(locators, None), "outlines_lesions", False)


def check_can_locate(model: Any) -> None:
    check_is_fitted(model)
    if not can_locate(model):
        raise ValueError(
            "This model makes no heat maps. The recipes lesion, finetune, cae-vgg and capsnet do."
        )


def heat_maps(model: Any, images: Sequence[Slice], table: Any = None) -> Iterator[np.ndarray]:
    """Give the images' maps one at a time. ``table`` holds the images, if the model takes one."""
    grids = _heat_grids(model, object_array(images) if table is None else table)
    for (grid, seen), image in zip(grids, images, strict=True):
        yield lay_over(grid, seen, image)


def _heat_grids(model: Any, X: Any) -> list[tuple[np.ndarray, Slice]]:
    """Take ``X`` the way that it goes in prediction, as far as the first part that can locate."""
    if isinstance(model, Locator):
        return model.heat_grids(X)
    inner = next(filter(can_locate, parts := inner_parts(model)))
    if isinstance(model, Pipeline):
        for step in parts[: parts.index(inner)]:
            X = step.transform(X)
    elif isinstance(model, ColumnTransformer):
        X = _safe_indexing(
            X, next(c for _, part, c in model.transformers_ if part is inner), axis=1
        )
    return _heat_grids(inner, X)


def maps_to_nifti(scan: Scan, maps: Iterable[tuple[Slice, np.ndarray]]) -> Any:
    """Put the maps of a scan's slices back in its space. Missing and blank slices are zero."""
    voxels = np.zeros(scan.grid.upright.shape, np.float32)
    for image, heat in maps:
        if image.whole().any():
            section = sections(voxels, image.plane)[scan.position_of(image)]
            section[:] = resize(heat, section.shape)[0, 0].numpy().clip(0, 1)
    return scan.volumes[0].to_nifti(voxels)


def lesion_millilitres(model: Any, images: Sequence[Slice]) -> list[float]:
    """Give the outlined volume of each scan among the images, or NaN if its spacing is nominal."""
    volumes = []
    for scan, rows in rows_by_scan(images).items():
        if scan is None:
            continue
        own = [images[row] for row in rows]
        if not scan.has_spacing or 1 in scan.grid.shape:
            volumes.append(np.nan)
            continue
        heat = maps_to_nifti(scan, zip(own, heat_maps(model, own), strict=True)).dataobj
        volumes.append(np.sum(heat > 0.5) * abs(np.linalg.det(scan.grid.affine)) / 1000)
    return volumes
