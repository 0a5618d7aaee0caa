"""``LesionFeatures``: features pooled where a learned attention looks."""

import os
import threading
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn import functional as F

from ..deep import BACKBONE_CONSTRAINTS, Backbone, layer_names
from ..engine import (
    COUNT,
    ImageTransformer,
    Job,
    Locator,
    column_scale,
    computing,
    count_workers,
    crop_to_head,
    draw_seed,
    in_threads,
    names_by_sequence,
    restored,
    seeded,
    state_of,
    stream,
)
from ..folds import check_labels, groups_or_patients, stratified_folds, stratified_sample
from ..io import Slice
from ._attention import CHANNELS, FINE, Head, Projection, TrainingSet, attention, train_head
from ._frozen import TEXTURE, TEXTURE_GRID, PatchMaps, TextureCells, mask_grids

TRAINING_BYTES = 2**30  # of projected maps; past it, the heads train on a sample of the images
_HEADS = 4
_PROJECTION_IMAGES = 128
_CHUNK = 128  # images whose maps are in hand at once, at 224 pixels
_SHARE = Interval(Real, 0, None, closed="left")


class LesionFeatures(ImageTransformer, Locator):
    """Frozen deep and texture features, pooled where a small learned attention finds the lesion.

    ``fit`` trains four attention heads, each on three quarters of the patients, from the labels
    and from the masks of those images that have one. ``transform`` and ``locate`` average the
    heads and read the image alone. ``fit_transform`` gives each training image the attention of
    the head that did not see its patient, so a classifier after it is tuned and calibrated on
    features like those it will meet. It therefore differs from ``fit`` followed by ``transform``.

    The columns are standardised to a total variance of 1, ready for ``SVMClassifier``.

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
    mirror : bool
        Whether to average over the image and its left-right flip, at twice the cost.
    epochs : int, optional
        By default 10, or more where that would be under 150 steps.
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
    """

    _algorithms = ("patch maps", "texture")
    _last_fitted = "gain_"
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ImageTransformer._parameter_constraints,
        **BACKBONE_CONSTRAINTS,
        "global_weight": [_SHARE],
        "texture_weight": [_SHARE],
        "use_masks": ["boolean"],
        "crop": ["boolean"],
        "mirror": ["boolean"],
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
        mirror: bool = True,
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
        """Learn where to look. ``groups`` keeps a patient within one head's held-out quarter."""
        self._fit(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any, groups: Any = None) -> np.ndarray:
        """Fit, and give each image's features under an attention that did not learn from it."""
        return self._fit(X, y, groups)

    def transform(self, X: Any) -> np.ndarray:
        """Give the attention-pooled, the whole-image and the texture columns."""
        return (self._describe(self._cropped(self._new_images(X))) - self.mean_) * self.gain_

    def heat_grids(self, X: Any) -> list[tuple[np.ndarray, Slice]]:
        """Map the chance of lesion or, after training without masks, the relative attention."""
        slices = self._cropped(self._new_images(X))
        grids: dict[int, np.ndarray] = {}
        for rows, scores, _ in self._head_scores(slices, self._jobs()[:1]):
            mean = scores.mean(0)
            heat = mean.sigmoid() if self.n_masks_ else (mean - mean.amax((1, 2), True)).exp()
            grids |= dict(zip(rows, heat.cpu().numpy(), strict=True))
        return [(grids[row], image) for row, image in enumerate(slices)]

    def _cropped(self, slices: list[Slice]) -> list[Slice]:
        return crop_to_head(slices) if self.crop else slices

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Give the names ``lesion_0``, ..., ``global_0``, ..., ``lesion_<texture column>``."""
        check_is_fitted(self)
        return np.array([name for names, _ in self._blocks() for name in names], object)

    def _blocks(self) -> list[tuple[list[str], float]]:
        count = len(self.projection_.weight) // len(self.sequences_)
        channels = names_by_sequence([str(i) for i in range(count)], self.sequences_)
        texture = names_by_sequence(list(TEXTURE.columns), self.sequences_)
        blocks = [
            ([f"lesion_{i}" for i in channels], 1.0),
            ([f"global_{i}" for i in channels], self.global_weight),
            ([f"lesion_{name}" for name in texture], self.texture_weight),
        ]
        return [block for block in blocks if block[1]]

    def _jobs(self) -> list[Job]:
        self._validate_params()
        maps = PatchMaps(self.backbone_.verified(), self.layers_, bool(self.mirror))
        return [self._job(maps), *([self._job(TextureCells())] if self.texture_weight else [])]

    def _frozen(
        self, slices: list[Slice], jobs: list[Job]
    ) -> Iterator[tuple[list[int], list[Tensor]]]:
        """Give the jobs' results a few images at a time, with their rows.

        The maps are (n, views, g, g, C), with the channels of all sequences side by side.
        """
        step = max(1, _CHUNK * 224**2 // max(224, jobs[0].extractor.size) ** 2)
        size, device = 2 * jobs[0].batch_size, jobs[0].runtime.device
        for rows, tables in stream(slices, jobs, step, n_jobs=self.n_jobs, verbose=self.verbose):
            for i in range(0, len(rows), size):
                maps, *cells = (torch.from_numpy(t[i : i + size]).to(device) for t in tables)
                maps = maps.unflatten(1, (len(self.sequences_), -1)).movedim(1, 4).flatten(4)
                yield rows[i : i + size], [maps, *cells]

    def _fit(self, X: Any, y: Any, groups: Any) -> np.ndarray:
        slices = self._cropped(self._start_fit(X))
        self.backbone_ = Backbone.of(self)
        self.layers_ = layer_names(self.layers) or self.backbone_.middle_layers()
        jobs, groups = self._jobs(), groups_or_patients(groups, slices)
        classes, labels = np.unique(check_labels(y, len(slices)), return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has 1 class; attention is learned from at least two.")
        splits = stratified_folds(labels, groups, _HEADS) or [
            (np.arange(len(labels)), np.arange(0))
        ]
        with computing(count_workers(self.n_jobs)):
            sample, data = self._training_set(slices, labels, jobs)
        self._train(
            data,
            [np.flatnonzero(np.isin(sample, fit)) for fit, _ in splits],
            jobs[0].runtime.device,
        )
        del data
        counted = np.ones((len(splits), len(slices)), np.float32)
        for head, (_, held) in enumerate(splits):
            counted[:, held] = np.arange(len(splits))[:, None] == head
        table = self._describe(slices, torch.from_numpy(counted))
        self._learn_scale(table)
        return (table - self.mean_) * self.gain_

    def _training_set(
        self, slices: list[Slice], labels: np.ndarray, jobs: list[Job]
    ) -> tuple[np.ndarray, TrainingSet]:
        """Fit the projection, and project as many images as the heads may hold."""
        few = [slices[row] for row in stratified_sample(labels, _PROJECTION_IMAGES, least=1)]
        found = {
            row: m
            for rows, t in self._frozen(few, jobs)
            for row, m in zip(rows, t[0][:, :1].cpu(), strict=True)
        }
        maps = torch.stack([found[row] for row in range(len(few))])  # in one order, cached or not
        self.projection_ = Projection.fit(maps)
        shape = (1 + self.mirror, *maps.shape[2:4], min(CHANNELS, maps.shape[4]))
        sample = stratified_sample(labels, max(1, TRAINING_BYTES // (2 * int(np.prod(shape)))))
        chosen = [slices[row] if self.use_masks else slices[row].without_mask() for row in sample]
        masks = mask_grids(chosen, FINE * shape[1], jobs[0], count_workers(self.n_jobs))
        self.n_masks_ = int(masks[:, 0, 0].isfinite().sum())
        projected = torch.empty(len(sample), *shape, dtype=torch.float16)
        for rows, tables in self._frozen(chosen, jobs):
            projected[rows] = self.projection_(tables[0]).half().cpu()
        return sample, TrainingSet(projected, torch.from_numpy(labels[sample]), masks)

    def _train(self, data: TrainingSet, shares: list[np.ndarray], device: torch.device) -> None:
        seed = draw_seed(self.random_state)
        with seeded(seed):
            heads = [Head(data.maps.shape[-1], int(data.labels.max()) + 1) for _ in shares]
        stop = threading.Event()

        def train(i: int) -> None:
            train_head(
                heads[i], data, torch.from_numpy(shares[i]), self.epochs, seed + i, device, stop
            )

        in_threads(train, range(len(heads)), count_workers(self.n_jobs), stop)
        self.heads_ = [state_of(head) for head in heads]

    def _head_scores(
        self, slices: list[Slice], jobs: list[Job]
    ) -> Iterator[tuple[list[int], Tensor, list[Tensor]]]:
        """Give rows, each head's scores averaged over the views, and the frozen results."""
        shape = len(self.projection_.bias), len(self.heads_[0]["classify.bias"])
        heads = [
            restored(lambda: Head(*shape), state, jobs[0].runtime.device) for state in self.heads_
        ]
        for rows, (maps, *cells) in self._frozen(slices, jobs):
            maps = maps.float()
            projected = self.projection_(maps).flatten(0, 1)
            scores = torch.stack([head(projected)[0] for head in heads]).unflatten(
                1, maps.shape[:2]
            )
            yield (
                rows,
                (scores[:, :, 0] + scores[:, :, -1].flip(3)) / 2
                if self.mirror
                else scores[:, :, 0],
                [maps, *cells],
            )

    def _describe(self, slices: list[Slice], counted: Tensor | None = None) -> np.ndarray:
        """Pool under the heads' mean attention. ``counted`` (heads, n) says which heads count."""
        table = np.empty((len(slices), sum(len(names) for names, _ in self._blocks())), np.float32)
        with computing(count_workers(self.n_jobs)):
            for rows, scores, (maps, *cells) in self._head_scores(slices, self._jobs()):
                each = torch.stack([attention(head_scores) for head_scores in scores])
                if counted is not None:
                    each = each * counted[:, rows, None, None].to(each)
                weights = F.normalize(each.sum(0), p=1, dim=(1, 2))
                by_view = torch.stack([weights, weights.flip(2)][: maps.shape[1]], 1)
                blocks = [torch.einsum("nvij,nvijc->nc", by_view / maps.shape[1], maps)]
                blocks += [maps.mean((1, 2, 3))] if self.global_weight else []
                if cells:
                    coarse = F.interpolate(
                        weights[:, None], TEXTURE_GRID, mode="bilinear", antialias=True
                    )
                    own_cells = cells[0].chunk(len(self.sequences_), 1)
                    blocks += [TEXTURE.features(own, coarse[:, 0]) for own in own_cells]
                table[rows] = torch.cat(blocks, 1).cpu().numpy()
        return table

    def _learn_scale(self, table: np.ndarray) -> None:
        mean, spread, varies = column_scale(table)
        shares = varies * np.concatenate(
            [np.full(len(names), weight / len(names)) for names, weight in self._blocks()]
        )
        gain = np.sqrt(shares / (shares.sum() or 1)) / np.where(varies, spread, 1)
        self.mean_, self.gain_ = mean.astype(np.float32), gain.astype(np.float32)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
