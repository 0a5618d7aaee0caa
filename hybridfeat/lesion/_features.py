"""``LesionFeatures``: features pooled where a learned attention looks."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from ..deep import BACKBONE_CONSTRAINTS, Backbone, PatchMaps, layer_names
from ..engine import (
    COUNT,
    ImageTransformer,
    Locator,
    Viewed,
    computing,
    count_workers,
    crop_to_head,
    draw_seed,
    names_by_sequence,
    remembering,
)
from ..folds import check_labels, encode, groups_or_patients, join, stratified_folds
from ..io import Slice
from ._frozen import TEXTURE, FrozenMaps, TextureCells
from ._heads import Heads, train_heads
from ._pooling import mean_attention, pooled_maps, pooled_texture
from ._scaling import learn_scale
from ._scan_map import ScanMap, lesion_present
from ._voxels import nearest_deep_slices, rows_by_stack

_HEADS = 4
_CHUNK = 256
_SURE = 6.0  # A slice's logit is clipped here, so that an SVM never meets one out of its range.
_SHARE = Interval(Real, 0, None, closed="left")


class LesionFeatures(ImageTransformer, Locator):
    """Frozen deep and texture features, pooled where a small learned attention finds the lesion.

    ``fit`` trains four attention heads, each on three quarters of the patients, from the labels
    and from the masks of those images that have one. ``transform`` and ``locate`` average the
    heads and read the image alone. ``fit_transform`` gives each training image the attention of
    the head that did not see its patient, so a classifier after it is tuned and calibrated on
    features like those it will meet. It therefore differs from ``fit`` followed by ``transform``.

    The columns are standardised to a total variance of 1, ready for ``SVMClassifier``.

    Trained on whole scans with masks, it also learns one lesion map for a scan, from the heads and
    from the scan's own intensities. If the labels then say whether a lesion is present, the only
    column is the slice's score from that map, or from the heads alone for a lone picture.

    Parameters
    ----------
    backbone, weights, image_size
        As for ``DeepFeatures``.
    layers : str or list of str, optional
        The maps to use. By default two from the middle of the network; for VGG, blocks 4 and 5.
    global_weight, texture_weight : float
        The variance of the whole-image means, and of the 199 texture statistics under the
        attention, relative to that of the attention-pooled maps. 0 leaves the block out.
    use_masks : bool
        Whether ``fit`` reads the masks that training images carry.
    crop : bool
        Whether to look only at the square around the head.
    mirror : bool or "auto"
        Whether to average over the image and its left-right flip, at twice the cost. By default
        it does so only after training without masks.
    epochs : int, optional
        By default 10, or more where that would be under 200 steps.
    random_state : int, optional
        Seeds the heads, and ``weights="random"``.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.

    Attributes
    ----------
    heads_ : list of dicts of arrays
        The weights of each head.
    n_masks_ : int
        The training images whose masks were used.
    scan_map_
        What was learned about whole scans; None without scans or masks.
    damping_
        What was learned from mirror images, where one view stands in for two; or else None.
    """

    _algorithms = ("patch maps", "texture", "scan maps")
    _last_fitted = "damping_"
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ImageTransformer._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "global_weight": [_SHARE],
        "texture_weight": [_SHARE],
        "use_masks": ["boolean"],
        "crop": ["boolean"],
        "mirror": ["boolean", StrOptions({"auto"})],
        "epochs": [COUNT, None],
    }

    def __init__(
        self,
        backbone: str | nn.Module = "dinov2",
        *,
        weights: str | os.PathLike[str] = "pretrained",
        layers: str | Sequence[str] | None = None,
        image_size: int | None = None,
        global_weight: float = 0.25,
        texture_weight: float = 0.1,
        use_masks: bool = True,
        crop: bool = True,
        mirror: bool | str = "auto",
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
        self.global_weight = global_weight
        self.texture_weight = texture_weight
        self.use_masks = use_masks
        self.crop = crop
        self.mirror = mirror
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn where to look. Each head holds out whole ``groups``, or else patients."""
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> np.ndarray:
        """Fit, and give each image's features under an attention that did not learn from it."""
        return self._fit(X, y, groups)

    def transform(self, X: Any) -> np.ndarray:
        """Give the pooled, the whole-image and the texture columns, or else the one score."""
        slices = self._new_images(X)
        with computing(count_workers(self.n_jobs)):
            if self.scan_map_ and self.scan_map_.in_scan:
                views = _as_column(self.scan_map_.presence(self._heads(), slices))
            else:
                views = self._pooled(self._heads(texture=True), slices)
            return self._scaled(views)

    def describe(self, X: Any) -> np.ndarray:
        """Give each image's mean frozen map (n, C), which tells what kind of picture it is.

        It needs no network pass beyond those of ``transform``: where that skips thin slices,
        the nearest one stands in.
        """
        slices = self._new_images(X)
        if self.scan_map_ and self.scan_map_.in_scan:
            slices = nearest_deep_slices(slices)
        with computing(count_workers(self.n_jobs)):
            return self._heads().frozen.means(self._cropped(slices))

    def transform_and_describe(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give what ``transform`` and ``describe`` give, from one pass of the network."""
        slices = self._new_images(X)
        order = [row for rows in rows_by_stack(slices).values() for row in rows]
        parts = []
        with remembering():  # The maps of a chunk are still in the cache when they are described.
            for start in range(0, len(order), _CHUNK):
                chunk = [slices[row] for row in order[start : start + _CHUNK]]
                parts.append((self.transform(chunk), self.describe(chunk)))
        table, means = (
            np.concatenate(part)[np.argsort(order)] for part in zip(*parts, strict=True)
        )
        return table, means

    @property
    def outlines_lesions(self) -> bool:
        """Whether a heat map is the chance of lesion, so that 0.5 outlines it."""
        return self.n_masks_ > 0

    def heat_grids(self, X: Any) -> list[tuple[np.ndarray, Slice]]:
        """Map the chance of lesion or, after training without masks, the relative attention."""
        slices, heads = self._new_images(X), self._heads()
        found: dict[int, tuple[np.ndarray, Slice]] = {}
        stacks = rows_by_stack(slices) if self.scan_map_ else {None: list(range(len(slices)))}
        with computing(count_workers(self.n_jobs)):
            for stack, rows in stacks.items():
                own = [slices[row] for row in rows]
                if stack and self.scan_map_:
                    logits = self.scan_map_.logits(heads, stack)[stack.positions(own)]
                    seen = [replace(image, crop=False) for image in own]
                else:
                    logits, seen = heads.mean_scores(own), self._cropped(own)
                peak = logits.amax((1, 2), keepdim=True)
                heat = logits.sigmoid() if self.outlines_lesions else (logits - peak).exp()
                found |= dict(zip(rows, zip(heat.cpu().numpy(), seen, strict=True), strict=True))
        return [found[row] for row in range(len(slices))]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names ``lesion_0``, ..., ``global_0``, ..., ``lesion_<texture column>``."""
        check_is_fitted(self)
        return np.array([name for names, _ in self._blocks() for name in names], object)

    def _blocks(self) -> list[tuple[list[str], float]]:
        if self.scan_map_ and self.scan_map_.in_scan:
            return [(["lesion_score"], 1.0)]
        count = len(self.projection_.weight) // len(self.sequences_)
        channels = names_by_sequence([str(i) for i in range(count)], self.sequences_)
        texture = names_by_sequence(list(TEXTURE.columns), self.sequences_)
        blocks = [
            ([f"lesion_{i}" for i in channels], 1.0),
            ([f"global_{i}" for i in channels], self.global_weight),
            ([f"lesion_{name}" for name in texture], self.texture_weight),
        ]
        return [block for block in blocks if block[1]]

    def _cropped(self, slices: list[Slice]) -> list[Slice]:
        return crop_to_head(slices) if self.crop else slices

    def _frozen(self, *, both_views: bool = False, texture: bool = False) -> FrozenMaps:
        self._validate_params()
        maps = PatchMaps(self.backbone_.verified(), self.layers_)
        views = [maps, Viewed(maps, None)] if both_views else [maps]
        extractors = [*views, TextureCells()] if texture and self.texture_weight else views
        return FrozenMaps(list(map(self._job, extractors)), len(views), self.n_jobs, self.verbose)

    def _heads(self, *, both_views: bool = False, texture: bool = False) -> Heads:
        # Attention that learned without masks is unsteady, and two views make up for that.
        averages = self.n_masks_ == 0 if self.mirror == "auto" else bool(self.mirror)
        frozen = self._frozen(both_views=both_views or averages, texture=texture)
        return Heads(frozen, self.projection_, self.heads_, self.crop, averages)

    def _fit(self, X: Any, y: Any, groups: Any) -> np.ndarray:
        slices = self._start_fit(X)
        slices = slices if self.use_masks else [image.without_mask() for image in slices]
        self.backbone_ = Backbone.of(self)
        self.layers_ = layer_names(self.layers) or self.backbone_.middle_layers()
        classes, labels = np.unique(check_labels(y, len(slices)), return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has 1 class; attention is learned from at least two.")
        groups, present = groups_or_patients(groups, slices), None
        maps_scans = None not in rows_by_stack(slices) and any(s.mask_source for s in slices)
        if maps_scans:
            groups = _with_scans_whole(groups, slices)
            present = lesion_present(slices, labels, self._frozen().jobs[0])
        both_views = not maps_scans if self.mirror == "auto" else bool(self.mirror)
        frozen = self._frozen(both_views=both_views, texture=present is None)
        rows = np.arange(len(slices)) if present is None else _deep_rows(slices, labels)
        unseen = self._fit_heads(frozen, slices, labels, groups, rows)
        with computing(count_workers(self.n_jobs)):
            self.scan_map_, logits = (
                ScanMap.fit(self._heads(), slices, unseen, present) if maps_scans else (None, None)
            )
            heads = self._heads(both_views=both_views, texture=True)
            views = self._pooled(heads, slices, unseen) if logits is None else _as_column(logits)
            shares = [weight / len(names) for names, weight in self._blocks() for _ in names]
            self.mean_, self.gain_, self.damping_ = learn_scale(views, np.array(shares))
            return self._scaled(views)

    def _fit_heads(
        self,
        frozen: FrozenMaps,
        slices: list[Slice],
        labels: np.ndarray,
        groups: Any,
        rows: np.ndarray,
    ) -> np.ndarray:
        """Train on some rows. Give booleans (heads, n) that mark who did not see each row."""
        everything = np.arange(len(slices))
        splits = stratified_folds(labels, groups, _HEADS) or [(everything, everything[:0])]
        self.projection_, self.heads_, self.n_masks_ = train_heads(
            frozen,
            self._cropped([slices[row] for row in rows]),
            labels[rows],
            [np.flatnonzero(np.isin(rows, fit)) for fit, _ in splits],
            self.epochs,
            draw_seed(self.random_state),
        )
        unseen = np.ones((len(splits), len(slices)), bool)  # All count for a row never held out.
        for head, (_, held) in enumerate(splits):
            unseen[:, held] = np.arange(len(splits))[:, None] == head
        return unseen

    def _pooled(
        self, heads: Heads, slices: list[Slice], counted: np.ndarray | None = None
    ) -> np.ndarray:
        """Give (n, views, columns) under the attention of the heads ``counted`` (heads, n)."""
        counted = np.ones((len(self.heads_), len(slices))) if counted is None else counted

        def pool(rows: list[int], scores: Tensor, maps: Tensor, *cells: Tensor) -> Tensor:
            weights = mean_attention(scores, torch.from_numpy(counted[:, rows]))
            blocks = [pooled_maps(maps, weights)]
            blocks += [maps.mean((2, 3))] if self.global_weight else []
            blocks += [pooled_texture(own, weights, len(self.sequences_)) for own in cells]
            return torch.cat(blocks, 2)

        views = heads.apply(pool, slices).numpy()
        return views.mean(1, keepdims=True) if heads.mirror else views

    def _scaled(self, views: np.ndarray) -> np.ndarray:
        table = (views[:, 0] - self.mean_) * self.gain_
        return self.damping_(table) if self.damping_ else table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _with_scans_whole(groups: Any, slices: list[Slice]) -> np.ndarray:
    """Join the groups of each scan, whose map must come from a head that saw none of it."""
    scans = np.empty(len(slices), int)
    for number, rows in enumerate(rows_by_stack(slices).values()):
        scans[rows] = number
    return scans if groups is None else join(encode(groups, len(slices)), scans)


def _deep_rows(slices: list[Slice], labels: np.ndarray) -> np.ndarray:
    """Give the rows that the network sees anyway; or all rows, if those lack a class."""
    rows = [
        row
        for stack, members in rows_by_stack(slices).items()
        for row in members
        if stack and stack.scan.position_of(slices[row]) in stack.deep_positions
    ]
    is_enough = len(rows) >= len(slices) // 4 and len(set(labels[rows])) == 2
    return np.sort(rows) if is_enough else np.arange(len(slices))


def _as_column(logits: Tensor) -> np.ndarray:
    """Give logits as features of one view and one column, (n, 1, 1)."""
    return logits.clamp(-_SURE, _SURE).numpy()[:, None, None]
