"""What each source adds to the lesion map of a whole scan. scans.py has the recipe itself.

Each variant is the lesion recipe with other evidence at each voxel. All share their folds and heads.
"""

import contextlib
import functools
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch
from common import accuracy, parser, run
from scans import load
from torch import nn
from torch.nn import functional as F

import hybridfeat as hf
from hybridfeat.io import content_keys, sections
from hybridfeat.lesion import _features, _scan_map
from hybridfeat.lesion._evidence import evidence
from hybridfeat.lesion._heads import train_heads
from hybridfeat.lesion._voxels import blur

SIDE = 128  # The transforms get slices of this size, whose pixels are about 2 mm.


def shape_columns(stack, voxels):
    """Give intensity at three scales, its left-right asymmetry, local variance, and depth."""
    head, _, *intensities = voxels
    middle = (head.sum((0, 1)) @ torch.arange(head.shape[2]).float() / head.sum()).item()
    shift = round(2 * middle + 1 - head.shape[2])
    columns = [blur(head, stack.spacing[1:], mm) for mm in (4, 16)]
    for intensity in intensities:
        scales = [intensity, *(blur(intensity, stack.spacing, mm) for mm in (4, 8))]
        variance = blur(intensity**2, stack.spacing, 4) - scales[1] ** 2
        columns += [*scales, *(s - s.flip(2).roll(shift, 2) for s in scales)]
        columns.append(variance.clamp_min(1e-3).log())
    return torch.stack([column[head > 0] for column in columns], 1)


def texture_columns(stack, voxels):
    """Give the local magnitude of each scale of each transform, relative to the head's mean."""
    head, columns = voxels[0] > 0, []
    for name in stack.sequences:
        slices = np.array(sections(stack.scan.aligned[name].voxels(), stack.plane), np.float32)
        images = F.interpolate(torch.from_numpy(slices)[None], SIDE, mode="area")[0]
        for transform in (hf.dwt, hf.curvelet, hf.contourlet):
            for bands in transform(images)[-2:]:
                magnitude = sum(
                    F.interpolate(band.abs()[None], stack.shape[1:], mode="bilinear")[0]
                    for band in bands
                )
                local = blur(magnitude, stack.spacing, 3)[head]
                columns.append((local / local.mean() + 0.01).log())
    return torch.stack(columns, 1)


KEPT = {}


def joined(*makers, network=True):
    """Give the evidence of some handcrafted columns, beside the recipe's own or alone."""

    def columns(stack, deep, voxels):
        for make in makers:
            if (make, stack.key) not in KEPT:
                KEPT[make, stack.key] = make(stack, voxels).half()
        # Without the network, zeros stand where the recipe expects its peak.
        own = (
            evidence(stack, deep, voxels) if network else torch.zeros(voxels[0].count_nonzero(), 1)
        )
        return torch.cat([own, *(KEPT[make, stack.key].float() for make in makers)], 1)

    return columns


def slice_by_slice(stack, deep, voxels):
    flat = SimpleNamespace(shape=(1, *stack.shape[1:]), spacing=stack.spacing)
    shown = [z for z in range(len(deep)) if voxels[0, z].any()]
    return torch.cat([evidence(flat, deep[[z]], voxels[:, [z]]) for z in shown])


def fit_perceptron(X, share, weight=None, logistic=_scan_map.Logistic.fit):
    """Raw features are no logits, so they get a hidden layer where the recipe has none."""
    if weight is None:  # This is the fit of the slices' scores.
        return logistic(X, share)
    X, share, weight = (torch.tensor(values).float() for values in (X, share, weight))
    mean, spread = X.mean(0), X.std(0) + 1e-6
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(X.shape[1], 32), nn.ReLU(), nn.Linear(32, 1), nn.Flatten(0))
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-2, 1000)
    for rows in torch.randint(len(X), (1000, 1024)):
        logits = network((X[rows] - mean) / spread)
        F.binary_cross_entropy_with_logits(logits, share[rows], weight[rows]).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    network.requires_grad_(False)

    def logits_of(columns):
        return network((columns - mean) / spread)

    logits_of.weights = [0]  # The recipe checks the weight of the network's peak, which is absent.
    return logits_of


VARIANTS = {
    "deep alone": lambda *given: evidence(*given)[:, :5],
    "handcrafted alone": joined(shape_columns, texture_columns, network=False),
    "both, without 3-D context": slice_by_slice,
    "with scales, asymmetry, variance and depth": joined(shape_columns),
    "with wavelet, curvelet and contourlet bands": joined(texture_columns),
}
FURTHER_CHANGES = {
    "handcrafted alone": patch.object(_scan_map.Logistic, "fit", fit_perceptron),
    # The slice's score then smooths the map within the slice alone, and has no neighbours.
    "both, without 3-D context": patch.object(
        _scan_map, "blur", lambda values, spacing, mm: blur(values, spacing[1:], mm)
    ),
}


def shared_heads(trained, frozen, slices, *rest):
    if (key := tuple(content_keys(slices))) not in trained:
        trained[key] = train_heads(frozen, slices, *rest)
    return trained[key]


def ablate(name, data, options):
    KEPT.clear()
    with patch.object(_features, "train_heads", functools.partial(shared_heads, {})):
        for title, columns in VARIANTS.items():
            further = FURTHER_CHANGES.get(title, contextlib.nullcontext())
            with patch.object(_scan_map, "evidence", columns), further:
                result = run(hf.make_recipe("lesion", cache=options.cache), data)
                print(
                    f"{name}, {title}: {accuracy(result)}; Dice {result.dice.mean():.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["flair", "lgg"])
    settings = arguments.parse_args()
    for set_name in settings.sets:
        ablate(set_name, load(set_name, settings), settings)
