"""DICOM pixels. pydicom decodes them, with imagecodecs as its plug-in for the JPEG family."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ._errors import reading
from ._pixels import to_grey

# An enhanced multi-frame file keeps these values in groups, for each frame or for all of them.
_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "SpacingBetweenSlices": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "EffectiveEchoTime": "MREchoSequence",
    "DiffusionBValue": "MRDiffusionSequence",
    "FrameType": "MRImageFrameTypeSequence",
    "ComplexImageComponent": "MRImageFrameTypeSequence",
    "TemporalPositionIndex": "FrameContentSequence",
}
_JPEG, _JPEG_LS = "1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.4.8"


def open_dicom(path: str) -> Any:
    """Read a file's header, with or without its preamble. The pixels are read at first use."""
    import pydicom

    header = pydicom.dcmread(path, defer_size=4096, force=True)
    if "TransferSyntaxUID" not in header.file_meta:
        implicit, _ = header.original_encoding
        header.file_meta.TransferSyntaxUID = (
            pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        )
    return header


def frame_value(header: Any, frame: int) -> Callable[[str], Any]:
    """Give a function that looks up one frame's value of a tag, wherever the file keeps it."""
    groups = [
        *(header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1],
        *(header.get("SharedFunctionalGroupsSequence") or []),
    ]

    def value(tag: str) -> Any:
        places = [
            item for group in groups if tag in _GROUPS for item in group.get(_GROUPS[tag], [])
        ]
        return next((place.get(tag) for place in [*places, header] if tag in place), None)

    return value


def read_frames(path: str) -> np.ndarray:
    """Give a file's true values as float32 (frames, H, W). Padding is NaN."""
    from pydicom.pixels import apply_color_lut

    _add_jpeg_plugin()
    with reading(path):
        header = open_dicom(path)
        stored = header.pixel_array
        if header.PhotometricInterpretation == "PALETTE COLOR":
            stored = apply_color_lut(stored, header)
        count, shape = int(header.get("NumberOfFrames") or 1), (header.Rows, header.Columns)
        stored = to_grey(stored.reshape(count * shape[0], shape[1], -1)).reshape(count, *shape)
        if header.get("SegmentationType") == "FRACTIONAL":
            return (stored >= header.MaximumFractionalValue / 2).astype(np.float32)
        values = stored.astype(np.float32)
        if header.PhotometricInterpretation == "MONOCHROME1":
            values = 2**header.BitsStored - 1 - values
        for frame in range(count):
            value = frame_value(header, frame)
            values[frame] *= float(value("RescaleSlope") or 1)
            values[frame] += float(value("RescaleIntercept") or 0)
        values[_is_padding(stored, header)] = np.nan
        return values


def _is_padding(stored: np.ndarray, header: Any) -> np.ndarray:
    ends = [header.get(tag) for tag in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Vendors write the value as unsigned even where the pixels are signed.
    known = np.array([end for end in ends if isinstance(end, int)], int).astype(stored.dtype)
    if not known.size:
        return np.zeros(stored.shape, bool)
    return (stored >= known.min()) & (stored <= known.max())


@functools.cache
def _add_jpeg_plugin() -> None:
    """pydicom's own plug-ins for lossless and 12-bit JPEG need a copyleft library."""
    from pydicom.pixels import get_decoder

    for syntax in ("51", "57", "70", "80", "81"):
        decoder = get_decoder(_JPEG + syntax)
        if "hybridfeat" not in decoder.available_plugins:
            decoder.add_plugin("hybridfeat", (__name__, "_decode_jpeg"))


def is_available(syntax: str) -> bool:
    """pydicom asks this of each plug-in."""
    return True


def _decode_jpeg(content: bytes, runner: Any) -> bytes:
    import imagecodecs

    is_ls = runner.transfer_syntax.startswith(_JPEG_LS)
    pixels = (imagecodecs.jpegls_decode if is_ls else imagecodecs.jpeg_decode)(content)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("planar_configuration", 0)
    return pixels.tobytes()
