"""``read_image``, ``read_volume`` and ``read_scan``."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._choice import Candidate, choose, list_candidates, names_among
from ._dicom import Series
from ._errors import ImageError, first_few
from ._files import PathLike, absolute
from ._grid import Grid
from ._open import in_channel, only_volume, volumes_in
from ._scan import Scan
from ._sequences import UNNAMED, standard_name
from ._slice import Slice
from ._volume import Volume, VoxelArray
from ._volume_files import VolumeFile
from ._volume_mask import VolumeMask


def read_image(path: PathLike) -> np.ndarray:
    """Read a picture, a single DICOM image or a figshare ``.mat`` file.

    Returns a grey float32 array (H, W), scaled to [0, 1] by its own range.
    """
    return np.asarray(Slice(path))


def read_volume(
    path: PathLike, *, plane: str = "axial", modality: int | None = None
) -> list[Slice]:
    """List the slices of a volume file or of a DICOM folder, as ``Scan.slices`` does.

    ``modality`` is the channel of a 4-D volume. The series of a folder follow one another;
    ``read_scan`` and ``load_dataset`` tell them apart.
    """
    if not isinstance(modality, int | None):
        raise ValueError(f"modality={modality!r} must be the number of a channel, from 0.")
    slices = []
    for candidate in _images_in(absolute(path)):
        name = candidate.sequence or UNNAMED if modality is None else str(modality)
        slices += _scan({name: in_channel(_volume(candidate), modality)}).slices(plane)
    return slices


def read_scan(source: Any, *, mask: Any = None) -> Scan:
    """Read the headers of one examination.

    Parameters
    ----------
    source : path-like, nibabel image or dict
        A volume file, a DICOM series, or a DICOM study, whose sequences are recognised by their
        descriptions. A dict names the sequences: ``{"flair": path, "t1c": path}``. The channels of
        a 4-D file become the sequences "0", "1", and so on.
    mask : path-like or nibabel image, optional
        The lesion, as a volume file or a DICOM SEG. It is placed by its header.

    Returns
    -------
    Scan
        Its grid is that of the first sequence. In a study, that is FLAIR if there is one.
    """
    if isinstance(source, Mapping):
        if {"mask", "seg"} & set(map(standard_name, source)):
            raise ValueError("A mask is no sequence. Pass it as read_scan(source, mask=path).")
        volumes = {standard_name(name): _named(name, one) for name, one in source.items()}
        if not 0 < len(volumes) == len(source):
            raise ValueError(f"source must name distinct sequences, but it has {list(source)}.")
    else:
        volumes = _sequences_in(source)
    return _scan(volumes, None if mask is None else open_mask(mask))


def open_mask(source: Any) -> Volume:
    """Open the file, the DICOM folder or the nibabel image in which a mask is drawn."""
    if hasattr(source, "affine"):
        return _in_memory(source)
    return only_volume(volumes_in(absolute(source)), os.fspath(source))


def _scan(volumes: dict[str, Volume], mask: Volume | None = None) -> Scan:
    first = next(iter(volumes.values()))
    patient = first.about.patient or None if isinstance(first, Series) else None
    return Scan(
        tuple(volumes),
        tuple(volumes.values()),
        VolumeMask(mask, first.grid) if mask else None,
        patient,
    )


def _volume(candidate: Candidate) -> Volume:
    assert isinstance(candidate.image, Volume)
    return candidate.image


def _in_memory(image: Any) -> Volume:
    if len(image.shape) != 3:
        raise ImageError(f"The image has the shape {image.shape}, but a scan has three axes.")
    return VoxelArray(np.asarray(image.dataobj), Grid.of(image.shape, image.affine))


def _images_in(source: Any) -> list[Candidate]:
    """List the volumes, less localisers, screen saves and masks unless there is nothing else."""
    volumes = [_in_memory(source)] if hasattr(source, "affine") else volumes_in(absolute(source))
    everything = [Candidate.of(volume) for volume in volumes]
    images = [candidate for candidate in everything if candidate.role == "image"] or everything
    for candidate in images:
        if isinstance(candidate.image, Series):
            candidate.image.check_readable()
    return images


def _one_study(source: Any) -> list[Candidate]:
    candidates = _images_in(source)
    series = [candidate.image for candidate in candidates if isinstance(candidate.image, Series)]
    if (count := len({(one.about.patient, one.about.study) for one in series})) > 1:
        raise ImageError(f"{source} holds {count} studies. Name one, or use load_dataset.")
    return candidates


def _named(name: str, source: Any) -> Volume:
    candidates = _one_study(source)
    chosen = candidates[0] if len(candidates) == 1 else choose(candidates, str(name), "axial")
    if chosen is None:
        raise ImageError(f"{source} has no {name} series. It has {list_candidates(candidates)}.")
    if isinstance(chosen.image, Series) and chosen.sequence not in (None, standard_name(name)):
        warnings.warn(
            f"The series {chosen.description!r} of {source} is taken as {name}.", stacklevel=3
        )
    return in_channel(_volume(chosen), None)


def _sequences_in(source: Any) -> dict[str, Volume]:
    candidates = _one_study(source)
    first = candidates[0]
    if isinstance(file := first.image, VolumeFile) and file.n_channels > 1:
        return {str(channel): file.in_channel(channel) for channel in range(file.n_channels)}
    if len(candidates) == 1:
        return {first.sequence or UNNAMED: _volume(first)}
    chosen = {
        name: candidate
        for name in names_among(candidates)
        if (candidate := choose(candidates, name, "axial"))
    }
    if not chosen:
        raise ImageError(
            f"No sequence is recognised among the series {list_candidates(candidates)} of "
            f'{source}. Name their folders: read_scan({{"flair": path}}).'
        )
    if others := [repr(c.description) for c in candidates if c not in chosen.values()]:
        warnings.warn(f"Left out the series {first_few(others)} of {source}.", stacklevel=3)
    return {name: _volume(candidate) for name, candidate in chosen.items()}
