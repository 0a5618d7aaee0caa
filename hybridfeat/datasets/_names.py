"""What the usual names of classes and splits mean."""

import re
from collections.abc import Sequence
from typing import Any

TUMOR, NORMAL = "tumor", "normal"

_NORMAL = r"normal|no|healthy|neg(ative)?|controls?|false|(no|non|not|without)(brain)?tumou?rs?"
_TUMOR = r"(brain)?tumou?rs?|yes|abnormal|pos(itive)?|true|cancer|lesion|glioma|meningioma|[hl]gg"
_SPLITS = {"train": "train(ing)?", "val": "val(id(ation)?)?", "test": "test(ing)?"}


def _letters(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).lower())


def means_normal(label: Any) -> bool:
    return re.fullmatch(_NORMAL, _letters(label)) is not None


def means_tumor(label: Any) -> bool:
    return re.fullmatch(_TUMOR, _letters(label)) is not None


def split_of(name: Any) -> str | None:
    """Give "train", "val" or "test" for a name such as ``Training`` or ``test_set``."""
    letters = _letters(name)
    return next((s for s, p in _SPLITS.items() if re.fullmatch(f"{p}(set|data)?", letters)), None)


def some(items: Sequence[Any], most: int = 5) -> str:
    """List the first few items, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
