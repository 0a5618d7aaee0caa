"""Find copies of an image.

Keypoints of small thumbnails pick the pairs that may be copies, and tell roughly how one lies on
the other. Each pair is then aligned, and compared by the fine detail of its overlap.
"""

import os
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..engine import BatchFunction, Extractor, ImageEstimator, Runtime
from ..io import Slice, as_picture, as_rows
from ._candidates import find_candidates
from ._detail import SIDE
from ._keypoints import find_keypoints
from ._overlap import are_copies

_BLOCK = 64  # pairs


class _Thumbnails(Extractor):
    size = SIDE

    def identity(self) -> str:
        return f"thumbnail 1 {self.size}"

    def build(self, runtime: Runtime) -> BatchFunction:
        return lambda images: (255 * images[:, 0]).round().to(torch.uint8)


def find_duplicates(
    X: Any, *, cache: bool | str | os.PathLike[str] = True, verbose: bool = False
) -> np.ndarray:
    """Give one integer per image; copies of one image share it.

    A copy may be re-encoded, resized, rescaled in intensity, flipped, turned, and shifted or
    cropped by up to 15%, all at once. Blank and nearly blank images are copies of nothing. Time
    and memory grow about in step with the number of images. Whole scans are compared by their
    middle slices.
    """
    engine = ImageEstimator(device="cpu", cache=cache, verbose=verbose)
    slices = [image.by_sequence()[0] for image in map(as_picture, as_rows(X))]
    (thumbnails,) = engine._extract(slices, [engine._job(_Thumbnails())])
    small = torch.from_numpy(thumbnails)
    pairs, maps = find_candidates(*find_keypoints(small))
    linked = np.array([not _neighbours(slices[i], slices[j]) for i, j in pairs.tolist()], bool)
    for rows in torch.from_numpy(np.flatnonzero(linked)).split(_BLOCK):
        first, second = small[pairs[rows].T] / 255
        linked[rows.numpy()] = are_copies(first, second, maps[rows]).numpy()
    graph = coo_array((np.ones(linked.sum()), pairs.numpy()[linked].T), (len(small),) * 2)
    return connected_components(graph, directed=False)[1].astype(int)


def _neighbours(a: Slice, b: Slice) -> bool:
    """Thin slices of one volume resemble each other, but are not copies."""
    return a.index != b.index and a.files == b.files
