"""The texture transformers."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from ..engine import COUNT, IMAGE_SIZE, Extractor, FrozenTransformer
from ._families import ALL_FAMILIES, Contourlets, Curvelets, Family, Texture, Wavelets
from ._radiomics import COLUMNS, Radiomics


class _SizedTransformer(FrozenTransformer):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **FrozenTransformer._parameter_constraints,
        "image_size": [IMAGE_SIZE],
    }

    def __init__(
        self,
        *,
        image_size: int = 224,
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
        self.image_size = image_size


class RadiomicFeatures(_SizedTransformer):
    """57 statistics of the whole image: 11 first-order, 18 of co-occurrence, 28 of binary patterns.

    Parameters
    ----------
    image_size : int
        The side of the square that images are resized to.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.
    """

    _algorithms = ("radiomics",)

    def _extractor(self) -> Extractor:
        return Radiomics(self.image_size)

    def _names(self) -> list[str]:
        return COLUMNS


class _TextureTransformer(_SizedTransformer):
    _algorithms = ("texture",)

    @abstractmethod
    def _families(self) -> tuple[Family, ...]: ...

    def _extractor(self) -> Extractor:
        return Texture(self._families(), self.image_size)

    def _names(self) -> list[str]:
        return list(Texture(self._families(), self.image_size).columns)


class TextureFeatures(_TextureTransformer):
    """199 statistics: 38 of contourlets, 121 of curvelets and 40 of wavelets, in that order.

    Parameters
    ----------
    image_size : int
        The side of the square that images are resized to. A multiple of 8.
    device, precision, batch_size, cache, n_jobs, verbose
        The settings that all image estimators share.

    Examples
    --------
    >>> from hybridfeat import make_phantoms
    >>> TextureFeatures().fit_transform(make_phantoms(2, n_slices=1).images).shape
    (2, 199)
    """

    def _families(self) -> tuple[Family, ...]:
        return ALL_FAMILIES


class DWTFeatures(_TextureTransformer):
    """Four statistics of each wavelet band: 40 columns by default.

    Parameters
    ----------
    wavelet : str
        A discrete wavelet of PyWavelets.
    levels : int
        The number of scales.
    image_size, device, precision, batch_size, cache, n_jobs, verbose
        As for ``TextureFeatures``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_TextureTransformer._parameter_constraints,
        "wavelet": [str],
        "levels": [COUNT],
    }

    def __init__(
        self,
        wavelet: str = "db4",
        *,
        levels: int = 3,
        image_size: int = 224,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            image_size=image_size,
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.wavelet = wavelet
        self.levels = levels

    def _families(self) -> tuple[Family, ...]:
        return (Wavelets(self.wavelet, self.levels),)


class CurveletFeatures(_TextureTransformer):
    """Four statistics of each curvelet wedge and one of the low-pass band: 121 by default.

    Parameters
    ----------
    wedges : sequence of int
        Directions per scale, from coarse to fine: 6, 12, 24 or 48 each.
    image_size, device, precision, batch_size, cache, n_jobs, verbose
        As for ``TextureFeatures``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_TextureTransformer._parameter_constraints,
        "wedges": [tuple, list],
    }

    def __init__(
        self,
        wedges: Sequence[int] = (6, 12, 12),
        *,
        image_size: int = 224,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            image_size=image_size,
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.wedges = wedges

    def _families(self) -> tuple[Family, ...]:
        return (Curvelets(tuple(self.wedges)),)


class ContourletFeatures(_TextureTransformer):
    """Three statistics of each contourlet band and two of the low-pass band: 38 by default.

    Parameters
    ----------
    directions : sequence of int
        Directions per scale, from coarse to fine: 4, 8, 16 or 32 each.
    image_size, device, precision, batch_size, cache, n_jobs, verbose
        As for ``TextureFeatures``.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_TextureTransformer._parameter_constraints,
        "directions": [tuple, list],
    }

    def __init__(
        self,
        directions: Sequence[int] = (4, 8),
        *,
        image_size: int = 224,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int | str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            image_size=image_size,
            device=device,
            precision=precision,
            batch_size=batch_size,
            cache=cache,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.directions = directions

    def _families(self) -> tuple[Family, ...]:
        return (Contourlets(tuple(self.directions)),)
