"""One lesion map for a whole scan, and each slice's score from it."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from torch import Tensor

from ..engine import Cache, Job
from ..io import Slice
from ._evidence import NOTHING, deep_logits, evidence
from ._heads import Heads
from ._voxels import Stack, blur, rows_by_stack

_TRAINING_VOXELS = 200_000
_MOST_WEIGHT = 8.0  # No scan counts for more than this many typical ones, or less than the inverse.
_FAINT = 0.05  # This share of the training lesions counts as the faintest.
_FAINTER = 0.85  # A new lesion's peak may be this many logits below theirs, or below even odds.
_BOLDEST, _STEEPER = 4.0, 3.0  # See ``_from_faint``.
_NEIGHBOURS = 5.0  # A slice's score draws on the slices within about this many millimetres.
_AGREEMENT = 0.9  # Labels say whether a lesion is present if this share follows the masks.
_PEAK = 5  # A slice's peak is the mean of this many of its highest logits.


@dataclass(frozen=True)
class Logistic:
    """A logistic regression, as the arrays that a model file can hold."""

    weights: np.ndarray
    bias: float

    @classmethod
    def fit(cls, X: np.ndarray, share: np.ndarray, weight: np.ndarray | float = 1.0) -> Self:
        """Fit to each row's share of the positive class, which lies in [0, 1]."""
        mean, spread = X.mean(0), X.std(0) + 1e-6
        standard = np.tile((X - mean) / spread, (2, 1)).astype(float)
        weights = np.concatenate([share * weight, (1 - share) * weight]) + 1e-6
        model = LogisticRegression(solver="newton-cholesky")
        model.fit(standard, np.repeat([1, 0], len(X)), weights)
        slopes = model.coef_[0] / spread
        return cls(slopes.astype(np.float32), float(model.intercept_[0] - slopes @ mean))

    def __call__(self, X: Tensor) -> Tensor:
        return X @ torch.tensor(self.weights).to(X) + self.bias


@dataclass(frozen=True)
class ScanMap:
    """What was learned about whole scans.

    ``voxel`` weighs the evidence at a voxel; see ``_from_faint`` for ``faint_peak``. Where the
    labels say whether a lesion is present, ``in_scan`` scores a slice from its scan's map, and
    ``alone`` a picture from the heads' grid.
    """

    voxel: Logistic
    faint_peak: float
    in_scan: Logistic | None = None
    alone: Logistic | None = None

    @classmethod
    def fit(
        cls, heads: Heads, slices: list[Slice], unseen: np.ndarray, present: np.ndarray | None
    ) -> tuple[Self | None, Tensor | None]:
        """Learn from the heads that did not see each slice, which ``unseen`` (heads, n) marks.

        Gives the result, unless all masks are empty; and the slices' logits, given ``present``.
        """
        stacks = {stack: rows for stack, rows in rows_by_stack(slices).items() if stack}
        strangers = {stack: heads.only(unseen[:, rows[0]]) for stack, rows in stacks.items()}
        learned = _fit_voxels(strangers, [image for image in slices if image.mask_source])
        if learned is None or present is None:
            return cls(*learned) if learned else None, None
        in_scan, alone = torch.empty(len(slices), 4), torch.empty(len(slices), 2)
        for stack, rows in stacks.items():
            own = [slices[row] for row in rows]
            in_scan[rows] = cls(*learned)._summaries(strangers[stack], stack, own)
            alone[rows] = _summary(_grids(strangers[stack], stack))[stack.nearest_deep(own)]
        by_map, by_grid = (Logistic.fit(t.numpy(), present.astype(float)) for t in (in_scan, alone))
        return cls(*learned, by_map, by_grid), by_map(in_scan)

    def logits(self, heads: Heads, stack: Stack) -> Tensor:
        """Give the lesion map of a stack, as logits (slices, h, w)."""
        head, columns = _evidence(heads, stack)
        logits = columns.new_full(stack.shape, NOTHING)
        logits[head] = self.voxel(_from_faint(columns, self.faint_peak)).clamp(NOTHING, -NOTHING)
        return logits

    def presence(self, heads: Heads, slices: list[Slice]) -> Tensor:
        """Give the logit that each slice shows a lesion."""
        assert self.in_scan and self.alone
        logits = torch.empty(len(slices))
        for stack, rows in rows_by_stack(slices).items():
            own = [slices[row] for row in rows]
            if stack is None:
                logits[rows] = self.alone(_summary(heads.mean_scores(own)))
            else:
                logits[rows] = self.in_scan(self._summaries(heads, stack, own))
        return logits

    def _summaries(self, heads: Heads, stack: Stack, slices: list[Slice]) -> Tensor:
        """Give the summary of each slice's smoothed map, and that of its neighbours, as (n, 4)."""
        logits = blur(self.logits(heads, stack), stack.spacing, 2)
        own = _summary(logits, float(stack.spacing[1:].prod()))
        around = blur(own.T, stack.spacing[:1], _NEIGHBOURS).T
        return torch.cat([own, around], 1)[stack.positions(slices)]


def lesion_present(slices: list[Slice], labels: np.ndarray, job: Job) -> np.ndarray | None:
    """Give the labels as booleans if they say whether a slice has a lesion, and otherwise None."""
    drawn = {
        row: bool(stack.drawn(image, job).any())
        for row, image in enumerate(slices)
        if image.mask_source and (stack := Stack.around(image))
    }
    if labels.max() == 1 and len(set(drawn.values())) == 2:
        for present in (labels == 0, labels == 1):
            if balanced_accuracy_score(list(drawn.values()), present[list(drawn)]) >= _AGREEMENT:
                return present
    return None


def _grids(heads: Heads, stack: Stack) -> Tensor:
    """Give the heads' scores (deep slices, g, g). They are kept in memory for the next call."""
    job = heads.frozen.jobs[0]
    cache = Cache(True if isinstance(job.cache, str) else job.cache, f"grids-{heads.key}")
    if (found := cache.get(stack.key)) is None:
        scores = heads.mean_scores([stack.slice_at(place) for place in stack.deep_positions])
        cache.put(stack.key, found := scores.numpy())
    return torch.tensor(found, device=heads.frozen.device)


def _evidence(heads: Heads, stack: Stack) -> tuple[Tensor, Tensor]:
    """Give the head (slices, h, w) as booleans, and the evidence at each of its voxels."""
    job = heads.frozen.jobs[0]
    squares = stack.head_squares(job) if heads.crop else None
    voxels = stack.voxel_features(job)
    return voxels[0] > 0, evidence(stack, deep_logits(stack, _grids(heads, stack), squares), voxels)


def _fit_voxels(heads: dict[Stack, Heads], masked: list[Slice]) -> tuple[Logistic, float] | None:
    """Learn how far to trust each kind of evidence, from the masks of these slices alone."""
    stacks = {stack: rows for stack, rows in rows_by_stack(masked).items() if stack}
    random, samples, shares = np.random.default_rng(0), [], []
    for stack, rows in stacks.items():
        head, columns = _evidence(heads[stack], stack)
        own, drawn = [masked[row] for row in rows], torch.full(stack.shape, torch.nan)
        job = heads[stack].frozen.jobs[0]
        drawn[stack.positions(own)] = torch.stack([stack.drawn(image, job) for image in own])
        known = np.flatnonzero((drawn := drawn[head.cpu()]).isfinite())
        chosen = random.permutation(known)[: max(100, _TRAINING_VOXELS // len(stacks))]
        samples.append(columns[chosen].cpu())
        shares.append(drawn[chosen].numpy())
    if not (sizes := np.array([share.sum() for share in shares])).any():
        return None
    peaks = [float(sample[0, 0]) for sample in compress(samples, sizes > 0)]
    faint_peak = min(float(np.quantile(peaks, _FAINT)), 0) - _FAINTER
    weights = np.repeat(_scan_weights(sizes), [len(share) for share in shares])
    table = _from_faint(torch.cat(samples), faint_peak).numpy()
    voxel = Logistic.fit(table, np.concatenate(shares), weights)
    if voxel.weights[0] > 0:  # That would favour a lesion in a scan where the network sees none.
        table[:, 0] = 0
        voxel = Logistic.fit(table, np.concatenate(shares), weights)
    return voxel, faint_peak


def _from_faint(columns: Tensor, faint_peak: float) -> Tensor:
    """Replace the network's peak by its distance from that of the faintest training lesions.

    Above that, the network is bold in this scan and outlines too much, so the evidence counts for
    less, up to a limit. Below it, there may be no lesion at all, and the evidence fades steeply.
    """
    above = columns[:, :1] - faint_peak
    distance = torch.maximum(above.clamp(max=_BOLDEST), -_STEEPER * above)
    return torch.cat([distance, columns[:, 1:]], 1)


def _scan_weights(sizes: np.ndarray) -> np.ndarray:
    """Weigh scans so that a small lesion counts as much as a large one. A healthy scan has 1."""
    typical = np.median(sizes[sizes > 0])
    return (typical / np.where(sizes > 0, sizes, typical)).clip(1 / _MOST_WEIGHT, _MOST_WEIGHT)


def _summary(logits: Tensor, cell_area: float = 1.0) -> Tensor:
    """Give the peak and the log of the lesion's area in each slice (n, h, w), as (n, 2)."""
    logits = logits.flatten(1)
    peak = logits.topk(min(_PEAK, logits.shape[1])).values.mean(1)
    area = cell_area * (logits.sigmoid() * (logits > 0)).sum(1)
    return torch.stack([peak, area.log1p()], 1).cpu()
