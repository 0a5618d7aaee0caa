"""``ScanFeatures``: a whole scan becomes one named vector."""

import os
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_is_fitted
from torch import nn
from tqdm.auto import tqdm

from ..deep import BACKBONE_CONSTRAINTS, Backbone, PatchMaps, layer_names
from ..engine import (
    ALGORITHMS,
    COUNT,
    SETTINGS,
    Cache,
    ImageTransformer,
    cache_place,
    count_workers,
    in_threads,
)
from ..folds import check_labels
from ..io import Scan, as_rows, images_in
from ..lesion import LesionFeatures
from ._clinical import clinical_values, learn_categories
from ._columns import describe_columns, fuse, learn_scale
from ._confounds import LeftOutWarning, fair_region, fair_sequences
from ._measure import BLOCKS, Measurement
from ._regions import Region, RegionFinder, has_lesion_mask
from ._sequences import by_preference, match_sequences

_SLICES_OF_LESION, _SLICES_OF_HEAD = 8, 12
_NETWORK = ("backbone", "weights", "layers", "image_size", "epochs", "random_state")


class ScanFeatures(ImageTransformer):
    """Deep, texture, intensity and shape features of each scan's lesion, for each sequence.

    ``X`` is scans, or a DataFrame with a column of scans. The columns of a sequence that a scan
    lacks are filled with their training means, as are gaps in clinical columns.

    Parameters
    ----------
    backbone, weights, layers, image_size
        As for ``LesionFeatures``.
    blocks : sequence of str
        Any of "deep", "texture", "intensity" and "shape".
    region : {"auto", "given", "found", "head"}
        Where to measure. "given" needs a mask for every scan. "found" learns from the training
        masks to find the lesion, and reads no other mask. "head" has no shape block.
        "auto" takes a scan's mask, and finds the lesion of a scan that has none. It is "found" if
        having a mask goes with the label, and "head" if no training scan has a mask.
    clinical : list of str, optional
        Columns of ``X`` to add, numeric or categorical.
    fuse : bool
        Whether to balance the blocks and scale them to a total variance of 1, as a classifier
        needs. Otherwise each column keeps its own unit.
    n_slices : int, optional
        How many slices the deep and texture blocks see: by default 8 of a lesion, or 12 of a head.
    epochs, random_state : int, optional
        For the ``LesionFeatures`` that finds lesions.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    region_ : {"given", "found", "head"}
    sequences_, blocks_ : tuple of str
        Those that are in use.
    notes_ : tuple of str
        What ``fit`` left out so that it could not give the label away.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> scan = make_phantoms(2, n_slices=12, size=64, modality="flair").images[-1].scan
    >>> features = ScanFeatures(blocks=["intensity", "shape"]).set_output(transform="pandas")
    >>> list(features.fit_transform([scan]))[::24]
    ['flair_intensity_lesion_mean', 'shape_volume_mm3']
    """

    _algorithms = ("pixels", "scan features", "texture")
    _last_fitted = "gain_"
    blocks_: tuple[str, ...]
    notes_: tuple[str, ...]
    finder_: RegionFinder | None
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ImageTransformer._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "blocks": [list, tuple, str],
        "region": [StrOptions({"auto", "given", "found", "head"})],
        "clinical": ["array-like", str, None],
        "fuse": ["boolean"],
        "n_slices": [COUNT, None],
        "epochs": [COUNT, None],
    }

    def __init__(
        self,
        backbone: str | nn.Module = "dinov2",
        *,
        weights: str | os.PathLike[str] = "pretrained",
        layers: str | Sequence[str] | None = None,
        image_size: int | None = None,
        blocks: Sequence[str] = BLOCKS,
        region: str = "auto",
        clinical: Sequence[str] | None = None,
        fuse: bool = False,
        n_slices: int | None = None,
        epochs: int | None = None,
        random_state: int | None = 0,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.backbone = backbone
        self.weights = weights
        self.layers = layers
        self.image_size = image_size
        self.blocks = blocks
        self.region = region
        self.clinical = clinical
        self.fuse = fuse
        self.n_slices = n_slices
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the region and the sequences, and learn each column's mean and spread.

        The labels only show whether having a mask or a sequence would give them away.
        """
        self.fit_measure(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the training scans' columns."""
        return self._finished(self.fit_measure(X, y))

    def transform(self, X: Any) -> np.ndarray:
        """Give the features (n, columns) as float32."""
        self._check_usable()
        return self._finished(self._table(X, self._measure(X)))

    def fit_measure(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and give the columns in their own units, with NaN in each gap."""
        self._validate_params()
        for name in ("gain_", "backbone_", "layers_"):
            self.__dict__.pop(name, None)
        self.categories_ = learn_categories(X, names_in(self.clinical))
        blocks = names_in(self.blocks)
        if not set(blocks) <= set(BLOCKS) or not (blocks or self.categories_):
            raise ValueError(f"blocks={self.blocks!r} must name some of {', '.join(BLOCKS)}.")
        self.algorithms_ = {name: ALGORITHMS[name] for name in self._algorithms}
        self.remember_params()
        if "deep" in blocks:
            self.backbone_ = Backbone.of(self)
            self.layers_ = layer_names(self.layers) or self.backbone_.middle_layers()
        self.sequences_, self.plane_, self.n_channels_ = (), None, 0
        self.region_, self.finder_ = "head", None
        self.blocks_, self.notes_ = (), ()
        table = self._table(X, self._fit_scans(scans_in(X), y) if blocks else [])
        self.mean_, self.reach_, self.gain_ = learn_scale(table, self._columns())
        return table

    def regions(self, X: Any) -> list[Any]:
        """Give the region in which each scan is measured, as a nibabel image of 0 and 1."""
        self._check_usable()
        return [
            scan.volumes[0].to_nifti(self._region_of(scan).read().astype(np.float32))
            for scan in scans_in(X)
        ]

    def describe_columns(self) -> pd.DataFrame:
        """Give a row for each column, with its name, block, sequence and family."""
        check_is_fitted(self)
        return self._columns()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give names such as ``flair_intensity_core_mean`` and ``shape_volume_mm3``."""
        return self.describe_columns()["name"].to_numpy(object)

    def has_mask(self, scan: Scan) -> bool:
        """Tell whether a scan has a mask with something drawn in it."""
        return has_lesion_mask(scan, self._cache())

    def finish_fit(self) -> None:
        """Learn now to find lesions, so that the training scans are no longer needed."""
        if self.finder_:
            self.finder_.finish(self._untrained_finder)

    def _check_usable(self) -> None:
        check_is_fitted(self)
        self.check_unchanged()

    def _columns(self) -> pd.DataFrame:
        return describe_columns(self.blocks_, self.sequences_, self.n_channels_, self.categories_)

    def _cache(self) -> Cache:
        return Cache(cache_place(self.cache), f"scans-{ALGORITHMS['scan features']}")

    def _fit_scans(self, scans: list[Scan], y: Any) -> list[dict[str, np.ndarray]]:
        labels = None if y is None else check_labels(y, len(scans))
        self.plane_ = statistics.mode(s.volumes[0].acquired_plane or "axial" for s in scans)
        self.sequences_ = by_preference(name for scan in scans for name in scan.sequences)
        self._drop_sequences([np.isin(self.sequences_, s.sequences) for s in scans], labels)
        self._choose_region(scans, labels)
        measured = self._measure(scans)
        # Only the voxels show that a sequence is blank or a copy.
        if self._drop_sequences([one["present"] > 0 for one in measured], labels):
            self._choose_region(scans, labels)
            measured = self._measure(scans)
        for note in self.notes_:
            warnings.warn(note, LeftOutWarning, stacklevel=1)
        self.n_channels_ = len(measured[0].get("deep", ())) // len(self.sequences_)
        return measured

    def _drop_sequences(self, has: list[np.ndarray], labels: np.ndarray | None) -> bool:
        """Leave out the sequences that would give the label away. Tell whether there were any."""
        if labels is None:
            return False
        self.sequences_, notes = fair_sequences(pd.DataFrame(has, columns=self.sequences_), labels)
        self.notes_ = names_in([*self.notes_, *notes])
        return bool(notes)

    def _choose_region(self, scans: list[Scan], labels: np.ndarray | None) -> None:
        drawn = np.array([self.region != "head" and self.has_mask(scan) for scan in scans])
        if self.region == "found" and not drawn.any():
            raise ValueError('region="found" learns from masks, but no training scan has one.')
        chosen = fair_region(drawn, labels) if self.region == "auto" else (self.region, [])
        self.region_, self.notes_ = chosen[0], names_in([*self.notes_, *chosen[1]])
        if self.region != "given" and drawn.any():
            self.finder_ = RegionFinder(
                str(self.plane_), self.sequences_, list(compress(scans, drawn))
            )
        possible = [block for block in BLOCKS if (block, self.region_) != ("shape", "head")]
        self.blocks_ = tuple(block for block in possible if block in names_in(self.blocks))
        if not self.blocks_:
            raise ValueError("The shape block needs lesion masks. Give masks, or add other blocks.")

    def _untrained_finder(self) -> LesionFeatures:
        return LesionFeatures(**{name: getattr(self, name) for name in (*_NETWORK, *SETTINGS)})

    def _region_of(self, scan: Scan) -> Region:
        names = match_sequences(scan, self.sequences_)
        if self.region_ == "head":
            return Region.head(scan, next(iter(names.values())))
        if self.region_ == "given" and self.has_mask(scan):
            return Region.given(scan)
        if self.finder_ is None:
            raise ValueError(
                f'{scan.name} has no mask, or an empty one, and region="given" needs one. Add '
                'it, or fit with region="auto", which finds the lesion.'
            )
        return Region.found(self.finder_.find(scan, names, self._untrained_finder))

    def _measure(self, X: Any) -> list[dict[str, np.ndarray]]:
        """Give each scan's blocks. Threads take a scan each, and then share the network's work."""
        if not self.blocks_:
            return []
        scans, workers, job = scans_in(X), count_workers(self.n_jobs), None
        if "deep" in self.blocks_:
            job = self._job(PatchMaps(self.backbone_.verified(), self.layers_))
            # The maps are large, and serve again only where the region changes between fits.
            job = job if self.region_ == "found" else replace(job, cache=False)
        measured = []
        with tqdm(total=len(scans), unit="scan", disable=not self.verbose, leave=False) as bar:
            for start in range(0, len(scans), workers):
                batch = list(map(self._measurement, scans[start : start + workers]))
                in_threads(lambda one: one.add_handcrafted(self.blocks_), batch, workers)
                for one in batch:
                    if job:
                        one.add_deep(job, self.n_jobs)
                    measured.append(one.blocks)
                bar.update(len(batch))
        return measured

    def _measurement(self, scan: Scan) -> Measurement:
        count = self.n_slices or (_SLICES_OF_HEAD if self.region_ == "head" else _SLICES_OF_LESION)
        plane = scan.grid.plane_to_cut(self.plane_ or "axial")
        return Measurement(
            scan, self._region_of(scan), self.sequences_, plane, count, self._cache()
        )

    def _table(self, X: Any, measured: list[dict[str, np.ndarray]]) -> np.ndarray:
        blocks = [np.stack([one[block] for one in measured]) for block in self.blocks_]
        clinical = [clinical_values(X, self.categories_)] if self.categories_ else []
        return np.hstack(blocks + clinical, dtype=np.float32)

    def _finished(self, table: np.ndarray) -> np.ndarray:
        if self.fuse:
            return fuse(table, self.mean_, self.reach_, self.gain_).astype(np.float32)
        return np.where(np.isnan(table), self.mean_, table).astype(np.float32)


def names_in(names: str | Sequence[str] | None) -> tuple[str, ...]:
    """Give one name, several or none as a tuple with no repeats."""
    return tuple(
        dict.fromkeys([names] if isinstance(names, str) else () if names is None else names)
    )


def scans_in(X: Any) -> list[Scan]:
    """Give the scans of ``X``, or of its one column that holds them."""
    rows = (images_in(X) if isinstance(X, pd.DataFrame) else None) or as_rows(X)
    if not all(isinstance(row, Scan) for row in rows):
        raise ValueError(
            "X holds slices or files, but this model takes whole scans. Get them with "
            'load_dataset(path, unit="scan"), read_scan(path) or Slice.scan.'
        )
    return rows
