"""Pick the pairs of images that may be copies, without comparing every image with every other."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_CELLS_SEARCHED = 3  # per keypoint
_MATCHES_PER_CELL = 2
_LONGEST_SEARCH = 8192  # keypoints; the limit keeps thousands of equal images cheap
_LEAST_SIMILARITY = 0.8  # of the descriptors of a match
_TOLERANCE = 0.12  # how far a match may lie from where another puts it; an image is 2 wide
_LEAST_VOTES = 3
_MOST_CANDIDATES = 4  # per image
_WEIGHTS = torch.tensor([[1.0], [0.1], [0.1]])  # A frame's centre is surer than its axes.
_FITS = 4
_SLACK = 0.02  # about how far the same blob lies from its place in a copy
_BLOCK = 512  # keypoints
_VOTING_BLOCK = 32  # images


def find_candidates(frames: Tensor, descriptors: Tensor) -> tuple[Tensor, Tensor]:
    """Pair images with the earlier ones in which several of their keypoints lie in the same way.

    Takes what ``find_keypoints`` gives. Gives the pairs (m, 2), and affine maps (m, 2, 3) from
    positions in the first image of a pair to those in the second.
    Looking back alone halves the work, and chains any number of copies to the first.
    """
    matches = _match(descriptors)
    blocks = torch.arange(len(frames)).split(_VOTING_BLOCK)
    pairs, maps = zip(*(_vote(rows, matches[rows], frames) for rows in blocks), strict=True)
    return torch.cat(pairs), torch.cat(maps)


def _match(descriptors: Tensor) -> Tensor:
    """Give each keypoint's best matches in earlier images, (n, keypoints, matches).

    Keypoints are numbered through all images, and -1 is no match. They are filed in cells around
    a sample of the descriptors, and each searches only the cells nearest to it.
    """
    count, per_image, _ = descriptors.shape
    flat = descriptors.flatten(0, 1)
    matches = torch.empty(len(flat), _CELLS_SEARCHED, _MATCHES_PER_CELL, dtype=torch.int32)
    sample = np.random.default_rng(0).choice(len(flat), math.isqrt(len(flat)), replace=False)
    centres = flat[sample].float()
    cells = torch.empty(len(flat), _CELLS_SEARCHED, dtype=torch.int32)
    for block, nearest in zip(flat.split(_BLOCK), cells.split(_BLOCK), strict=True):
        nearest[:] = _largest(block.float() @ centres.T, _CELLS_SEARCHED)[1]
    # Here filed[rank][cell] lists the keypoints for which the cell is the rank-th nearest.
    filed = [
        column.argsort(stable=True).split(column.bincount(minlength=len(centres)).tolist())
        for column in cells.T
    ]
    for rank, seekers_by_cell in enumerate(filed):
        for seekers, members in zip(seekers_by_cell, filed[0], strict=True):
            for start in range(0, len(seekers), _BLOCK):
                rows = seekers[start : start + _BLOCK]
                matches[rows, rank] = _search(flat, rows, members, per_image)
    return matches.view(count, per_image, -1)


def _search(descriptors: Tensor, rows: Tensor, members: Tensor, per_image: int) -> Tensor:
    """Match the keypoints ``rows`` with a cell's ``members``. Both are in ascending order."""
    limits = rows - rows % per_image
    members = members[members < limits[-1]][-_LONGEST_SEARCH:]
    if not len(members):
        return torch.tensor(-1, dtype=torch.int32)
    similarity = descriptors[rows].float() @ descriptors[members].float().T
    # A keypoint may match only in earlier images, which most members are for every row.
    early = int((members < limits[0]).sum())
    similarity[:, early:] *= members[early:] < limits[:, None]
    best, columns = _largest(similarity, _MATCHES_PER_CELL)
    return torch.where(best >= _LEAST_SIMILARITY, members[columns], -1).int()


def _largest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Do what ``scores.topk(count)`` does, several times faster, but overwrite the scores."""
    values, columns = [], []
    for _ in range(count):
        columns.append(torch.from_numpy(scores.numpy().argmax(1, keepdims=True)))
        values.append(scores.gather(1, columns[-1]))
        scores.scatter_(1, columns[-1], -torch.inf)
    return torch.cat(values, 1), torch.cat(columns, 1)


def _vote(images: Tensor, matches: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    """Give the candidates of some images. Each match proposes a map, and the others vote on it.

    ``images`` holds their numbers, (m,), and ``matches`` their rows of what ``_match`` gives.
    """
    per_image = frames.shape[1]
    # With a 1 after each (x, y), an affine map is one product of matrices.
    own = F.pad(frames[images], (0, 1), value=1).repeat_interleave(matches.shape[2], 1)
    matches = matches.flatten(1).long()
    other, partners = frames.flatten(0, 1)[matches], matches // per_image

    # Only matches with the same partner can agree, and these are few.
    same = (partners[:, :, None] == partners[:, None]) & (matches >= 0)[:, None]
    row, proposer, voter = same.nonzero().T
    proposals = torch.linalg.solve(own, other)
    errors = own[row, voter] @ proposals[row, proposer] - other[row, voter]
    # A small error in a proposal's angle grows with the distance from its keypoint.
    reach = (own[row, voter, 0] - own[row, proposer, 0]).norm(dim=1)
    agree = torch.zeros_like(same)
    agree[row, proposer, voter] = errors.norm(dim=2).mean(1) < _TOLERANCE * (1 + reach)
    votes = agree.sum(2)

    pairs, maps = [], []
    for _ in range(_MOST_CANDIDATES):
        most, winners = votes.max(1)
        (rows,) = (most >= _LEAST_VOTES).nonzero().T
        maps.append(_fit(own[rows], other[rows], agree[rows, winners[rows]]))
        pairs.append(torch.stack([images[rows], partners[rows, winners[rows]]], 1))
        # The next candidate must be another image.
        votes *= partners != partners.gather(1, winners[:, None])
    return torch.cat(pairs), torch.cat(maps)


def _fit(own: Tensor, other: Tensor, voters: Tensor) -> Tensor:
    """Fit affine maps from frames (m, matches, 3, 3) to frames (m, matches, 3, 2).

    Only the matches that ``voters`` (m, matches) marks count. Gives (m, 2, 3).
    """
    source, target = own.flatten(1, 2), other.flatten(1, 2)
    weights = trust = (voters[..., None, None] * _WEIGHTS).flatten(1, 2)
    for _ in range(_FITS):
        weighted = (weights * source).mT
        maps = torch.linalg.solve(weighted @ source, weighted @ target)
        # A few voters agreed by chance, so the next fit heeds those less that this one misses.
        weights = trust / (1 + (source @ maps - target).square().sum(2, keepdim=True) / _SLACK**2)
    return maps.mT
