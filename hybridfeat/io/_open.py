"""The files of a volume, in any format, become a ``Volume``."""

import os
import threading
from collections.abc import Sequence

from cachetools import LRUCache, cached

from ._dicom import Series, find_series
from ._errors import ImageError
from ._files import VOLUME_KINDS, file_digest, kind_of, list_files
from ._pixels import check_channel
from ._volume import Volume
from ._volume_files import VolumeFile


def volumes_in(path: str) -> list[VolumeFile] | list[Series]:
    """List the volumes of a file or of a DICOM folder, from the headers alone."""
    if os.path.isdir(path):
        if not (series := find_series(list_files(path))):
            raise ImageError(f"{path} holds no DICOM images. Use load_dataset for other folders.")
        return series
    if (kind := kind_of(path)) not in VOLUME_KINDS:
        raise ImageError(f"{path} is not a NIfTI, Analyze, MGH, MetaImage, NRRD or DICOM file.")
    if kind != "dicom":
        return [VolumeFile.open(path)]
    if not (series := find_series([path])):
        raise ImageError(f"{path} is a DICOM object that holds no image, such as a report.")
    return series


def only_volume(volumes: Sequence[Volume], path: str) -> Volume:
    if len(volumes) != 1:
        raise ImageError(f"{path} holds {len(volumes)} volumes, where one is needed.")
    return volumes[0]


def in_channel(volume: Volume, channel: int | None) -> Volume:
    """Choose a channel, as a 4-D file needs and any other volume allows only for channel 0."""
    if isinstance(volume, VolumeFile):
        return volume.in_channel(channel)
    check_channel(channel, 1, str(volume.path))
    return volume


@cached(
    LRUCache(64),
    key=lambda files, channel: (files, tuple(map(file_digest, files)), channel),
    lock=threading.Lock(),
)
def open_volume(files: tuple[str, ...], channel: int | None) -> Volume:
    """Open one volume file, or the files of one DICOM series."""
    volumes = find_series(files) if len(files) > 1 else volumes_in(files[0])
    return in_channel(only_volume(volumes, files[0]), channel)
