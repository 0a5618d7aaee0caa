"""The sequences and the plane that a model was trained on, and the check of new images."""

from collections.abc import Sequence
from dataclasses import replace

from ..io import UNNAMED, Slice, is_named, kind_of, read_picture

Channels = tuple[int | None, ...]

_OVERRIDE = "To predict it all the same, pass hybridfeat.unchecked(X), or give {} to predict."


def common_sequences(slices: Sequence[Slice]) -> tuple[str, ...]:
    """Give the sequences that all training images have. A mixture of single ones has no name."""
    first, *others = dict.fromkeys(image.sequences for image in slices)
    if all(len(names) == 1 for names in (first, *others)):
        return (UNNAMED,) if others else first
    if differing := [names for names in others if set(names) != set(first)]:
        raise ValueError(
            f"Some images have the sequences {', '.join(first)}, and others "
            f"{', '.join(differing[0])}. All must have the same ones."
        )
    return first


def common_plane(slices: Sequence[Slice]) -> str | None:
    """Give the plane of all images, or None if it varies or is not known."""
    planes = set(map(_known_plane, slices))
    return planes.pop() if len(planes) == 1 else None


def common_channels(slices: Sequence[Slice]) -> Channels:
    """Give the channel that each sequence was read from, where that is the same for all images."""
    first, *others = {(s.channel, *(other.channel for other in s.others)) for s in slices}
    return (None,) * len(first) if others else first


def _known_plane(image: Slice) -> str | None:
    return image.plane if image.index is not None or image.scan else None


def as_trained(
    image: Slice, sequences: tuple[str, ...], plane: str | None, channels: Channels
) -> Slice:
    """Give an image with a model's sequences in the model's order, or refuse it."""
    if image.checked and plane and _known_plane(image) not in (None, plane):
        raise ValueError(
            f"The model was trained on {plane} slices, but {image.name} is {image.plane}. "
            + _OVERRIDE.format("--plane")
        )
    if None not in channels and _is_whole_colour_picture(image):
        first, *others = (
            replace(image, channel=channel, sequence=name)
            for name, channel in zip(sequences, channels, strict=True)
        )
        return replace(first, others=tuple(others))
    own = image.sequences
    if set(sequences) <= set(own):
        return image if own == sequences else image.select(sequences)
    trained = "one sequence" if sequences == (UNNAMED,) else ", ".join(sequences)
    if len(own) != len(sequences):
        has = "one sequence" if own == (UNNAMED,) else ", ".join(own)
        raise ValueError(
            f"The model was trained on {trained}, but {image.name} has {has}. Choose them with "
            'load_dataset(modality=...), or name them: Slice({"flair": ..., "t2": ...}).'
        )
    if image.checked and any(map(_known_to_differ, own, sequences, strict=True)):
        raise ValueError(
            f"The model was trained on {trained}, but {image.name} is {', '.join(own)}. "
            + _OVERRIDE.format("--modality")
        )
    return image


def _known_to_differ(first: str, second: str) -> bool:
    comparable = UNNAMED not in (first, second) and is_named(first) == is_named(second)
    return comparable and first != second


def _is_whole_colour_picture(image: Slice) -> bool:
    is_file = isinstance(image.source, str) and image.channel is None and not image.others
    return is_file and kind_of(image.source) == "picture" and read_picture(image.source).ndim == 3


def names_by_sequence(names: Sequence[str], sequences: Sequence[str]) -> list[str]:
    """Repeat column names for each sequence, as in ``t2_dwt_low_rms``. One needs no prefix."""
    if len(sequences) == 1:
        return list(names)
    return [f"{sequence}_{name}" for sequence in sequences for name in names]
