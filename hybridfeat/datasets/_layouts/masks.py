"""In plain folders, masks are told from images by their names, and paired with them."""

import itertools
import re
from collections import defaultdict

from ...io import first_few, stem_of, without_sequence
from .._found import Request

_SURE = "(?:lesion|tumou?r)?masks?|segs?|segm|segmentations?|dseg"
# An image may be named with these too.
_LIKELY = "gt|gtv|ground[ _-]?truths?|labels?|lbl|msk|roi|annotations?"
_IMAGES = "images?|imgs?|scans|volumes?"


def _at_either_end(words: str) -> re.Pattern[str]:
    """Match a word that begins or ends a name. Only a number may follow it, as in ``x_mask_3``."""
    start = "(^|[ _.-]+|(?-i:(?<=[a-z0-9])(?=[A-Z])))"
    return re.compile(f"(?i){start}({words})$|^({words})[ _.-]+|[ _.-]+({words})(?=[ _-]?[0-9]+$)")


_MASK_WORD, _IMAGE_WORD = _at_either_end(f"{_SURE}|{_LIKELY}"), _at_either_end(_IMAGES)
_SURE_ENDING = re.compile(f"(?i)(^|[ _.-])({_SURE})$|^labels$")
_NUMBERED_MASK = re.compile("(?i)[ _.-]+(mask|seg)[ _-]?[0-9]$")
_WHAT_IT_SHOWS = re.compile("(?i)(^|[_-])((label|desc)-[a-z0-9]+|lesion|tumou?r)$")

Key = tuple[tuple[str, ...], str]  # An image and its mask share these folders and this name.


def without_mask_word(name: str) -> str | None:
    """Give the name of the image that a mask such as ``x_gt`` belongs to; None for an image."""
    return _MASK_WORD.sub("", name) if _MASK_WORD.search(name) else None


def plain_folders(folders: tuple[str, ...], *, masks_lie_apart: bool = True) -> tuple[str, ...]:
    """Leave out the folders that only keep images apart from masks.

    Where no masks lie apart, a class such as ``label_0`` or ``tumor_images`` keeps its name.
    """
    if not masks_lie_apart:
        return tuple(folder for folder in folders if _IMAGE_WORD.sub("", folder))
    names = (_IMAGE_WORD.sub("", _MASK_WORD.sub("", folder)) for folder in folders)
    return tuple(name for name in names if name)


def pair_masks(files: list[str], request: Request) -> dict[str, str | None]:
    """Give each image's mask.

    ``x_mask`` belongs to ``x`` and to ``x_t2``, and ``masks/x`` to ``images/x``. A file called just
    ``mask`` belongs to all images in its folder and in the folders directly below, and
    ``p1/p1_mask`` to all images in ``p1``.
    """
    levels = zip(*map(request.folders_of, files), strict=False)
    shared = len(list(itertools.takewhile(_hold_no_masks_apart, levels)))
    own_names = {file: [*request.folders_of(file)[shared:], stem_of(file)] for file in files}
    suspects = {file for file in files if any(map(_MASK_WORD.search, own_names[file]))}
    image_keys = {_key(file, request) for file in files if suspects and file not in suspects}
    masks: dict[Key, list[str]] = defaultdict(list)
    for file in (file for file in files if file in suspects):
        folders, stem = key = _key(file, request)
        if key not in image_keys:
            unnumbered, is_numbered = _NUMBERED_MASK.subn("", stem_of(file))
            key = folders, unnumbered if is_numbered else _WHAT_IT_SHOWS.sub("", stem)
        is_for_folder = key not in image_keys and key[1:] == folders[-1:]
        masks[(folders, "") if is_for_folder else key].append(file)
    pairs = {file: _mask_of(file, masks, request) for file in files if file not in suspects}
    orphans = sorted(suspects - set(pairs.values()))
    is_sure = any(_SURE_ENDING.search(name) for file in orphans for name in own_names[file])
    if len(orphans) == len(suspects) and not is_sure:
        return dict.fromkeys(files)
    if orphans:
        raise ValueError(
            f"No image has the name of the masks {first_few(orphans)}. A mask x_mask.png belongs "
            "beside x.png; a manifest can pair them otherwise."
        )
    return pairs


def _hold_no_masks_apart(folders: tuple[str, ...]) -> bool:
    """Tell whether one folder holds everything, or all are named as label_0 and label_1 are."""
    return len(set(folders)) == 1 or all(map(_MASK_WORD.search, folders))


def _key(file: str, request: Request) -> Key:
    stem = _IMAGE_WORD.sub("", _MASK_WORD.sub("", stem_of(file)))
    return plain_folders(request.folders_of(file)), stem


def _mask_of(file: str, masks: dict[Key, list[str]], request: Request) -> str | None:
    if not masks:
        return None
    folders, stem = _key(file, request)
    without_channel = re.sub("_000[0-9]$", "", stem)
    names = stem, without_sequence(stem, request.sequences), without_channel, ""
    keys = [*((folders, name) for name in names), (folders[:-1], "")]
    matches = next((masks[key] for key in keys if key in masks), [])
    if len(matches) > 1:
        raise ValueError(f"{file} has several masks: {first_few(matches)}. Keep one.")
    return next(iter(matches), None)
