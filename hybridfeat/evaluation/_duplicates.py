"""Find copies of an image.

Thumbnails of different heads correlate highly, because skull and outline dominate them. So
images are compared by their fine detail, with the contrast evened out so that faint tissue counts
as much as the skull. Coarse versions of that detail pick the candidates.
"""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import functional as F

from ..engine import BatchFunction, Extractor, ImageEstimator, Runtime
from ..io import Slice, as_slices

_SIDE, _COARSE = 64, 16
_SAME = 0.95  # the correlation of detail from which two images are copies
_SPOT = 0.5  # the mean squared difference of detail, in any one spot, from which they are not
_CANDIDATE = 0.9  # the same for coarse detail, from which they are compared in full
_MOST_CANDIDATES = 8  # per image
_FAINT = 0.012  # contrast below this is mostly noise and compression
_LEAST_DETAIL = 100.0  # about the number of thumbnail pixels that must show something
_BLOCK = 1024


class _Thumbnails(Extractor):
    size = _SIDE

    def identity(self) -> str:
        return f"thumbnail 1 {self.size}"

    def build(self, runtime: Runtime) -> BatchFunction:
        return lambda images: (255 * images[:, 0]).round().to(torch.uint8)


def find_duplicates(
    X: Any, *, cache: bool | str | os.PathLike[str] = True, verbose: bool = False
) -> np.ndarray:
    """Give one integer per image; copies of one image share it.

    A copy may be re-encoded, resized, rescaled in intensity, flipped or turned by quarter turns.
    Cropped, shifted or freely rotated copies are not found. Blank and nearly blank images are
    copies of nothing. Memory grows with the number of images, not with its square.
    """
    engine = ImageEstimator(device="cpu", cache=cache, verbose=verbose)
    slices = [image.by_sequence()[0] for image in as_slices(X)]
    (thumbnails,) = engine._extract(slices, [engine._job(_Thumbnails())])
    small = torch.from_numpy(thumbnails)
    coarse = torch.cat([_coarse(_detail(block)) for block in small.split(_BLOCK)])
    links = [torch.empty(0, 2, dtype=torch.long)]
    for view, pairs in _candidates(coarse):
        for block in pairs.split(_BLOCK):
            links.append(block[_are_copies(_turned(small[block[:, 0]], view), small[block[:, 1]])])
    found = [(i, j) for i, j in torch.cat(links).tolist() if not _neighbours(slices[i], slices[j])]
    first, second = np.array(found, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first)), (first, second)), (len(small),) * 2)
    return connected_components(graph, directed=False)[1].astype(int)


def _neighbours(a: Slice, b: Slice) -> bool:
    """Thin slices of one volume resemble each other, but are not copies."""
    return a.index != b.index and a.files == b.files


def _blur(images: Tensor, sigma: float) -> Tensor:
    matrix = torch.from_numpy(gaussian_filter1d(np.eye(_SIDE, dtype=np.float32), sigma, axis=0))
    return matrix @ images @ matrix.T


def _detail(thumbnails: Tensor) -> Tensor:
    images = thumbnails / 255
    band = _blur(images, 0.7) - _blur(images, 2.0)
    return band / (_blur(band.square(), 2.0) + _FAINT**2).sqrt()


def _are_copies(first: Tensor, second: Tensor) -> Tensor:
    a, b = _detail(first), _detail(second)
    alike = F.cosine_similarity(a.flatten(1), b.flatten(1)) >= _SAME
    return alike & (_blur((a - b).square(), 2.0).amax((1, 2)) < _SPOT)


def _coarse(detail: Tensor) -> Tensor:
    """Give unit vectors as small images, and zeros for images that show too little."""
    small = F.avg_pool2d(detail, _SIDE // _COARSE)
    enough = detail.square().sum((1, 2), keepdim=True) >= _LEAST_DETAIL
    return F.normalize(small, dim=(1, 2)) * enough


def _turned(images: Tensor, view: int) -> Tensor:
    return (images.flip(2) if view >= 4 else images).rot90(view, (1, 2))


def _candidates(coarse: Tensor) -> Iterator[tuple[int, Tensor]]:
    """For each view, pair images with the most alike of the earlier ones.

    Looking back alone halves the work, and chains any number of copies to the first.
    """
    for view in range(8):
        pairs = []
        for start in range(0, len(coarse), _BLOCK // 4):
            block = _turned(coarse[start : start + _BLOCK // 4], view).flatten(1)
            alike = block @ coarse[: start + len(block)].flatten(1).T
            alike[:, start:].tril_(-1)
            rows = (alike.amax(1) >= _CANDIDATE).nonzero()[:, 0]
            scores, others = alike[rows].topk(min(_MOST_CANDIDATES, alike.shape[1]))
            found = torch.stack([(start + rows)[:, None].expand_as(others), others], 2)
            pairs.append(found[scores >= _CANDIDATE])
        yield view, torch.cat(pairs)
