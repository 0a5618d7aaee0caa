"""The names of MRI sequences, as files, BIDS and scanners spell them."""

import functools
import re
from collections.abc import Iterable

SEQUENCES = ("flair", "t2", "t1c", "t1")  # When one must be chosen, the earlier is preferred.
UNNAMED = "image"


def _word(pattern: str) -> re.Pattern[str]:
    return re.compile(f"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.IGNORECASE)


# Scanners and people run these together with the weighting, as in sT1W, 3DT1 and T1wCE.
_BEFORE = "(?:[se]|[23]d|ax(?:ial)?|cor|sag|tra)?"
_AFTER = "(?:wi?|n|[23]d|fs|[tf]?se|pre|flair|mprage|ax(?:ial)?|cor|sag|tra)*"
_AGENT = "c|ce|gd|gad(?:o|olinium)?|km|cm|post(?:gad|gd|contrast)?|contrast|enh(?:anced)?"

_T1 = _word(f"{_BEFORE}t1{_AFTER}({_AGENT})?|mp-?rage|bravo|f?spgr")
_T2 = _word(f"{_BEFORE}t2{_AFTER}")
_FLAIR = _word(f"{_BEFORE}(?:t2w?)?flair(?:[23]d)?|t2f|dark[ _-]?fluid|da-fl|spcir|tirm")
_WITH_AGENT = _word(_AGENT)
_WITHOUT_AGENT = _word(f"pre(?:gad|gd|contrast)?|native|w/?o|without|non?[ _-]?(?:{_AGENT})")
# These are often named with a "T2" or a "T1", which they must not be taken for.
_OTHERS = {
    "adc": _word("[de]?adc"),
    "dwi": _word("[se]?dwi|diff(?:usion)?|dti"),
    "swi": _word("swi(?:3d|p)?|swan"),
    "t2star": _word(r"t2[ _-]?(?:starw?|\*\w*)|t2w?[ _-].*(?:gre|ffe|fl2d|hemo)|gre[ _-]t2"),
    "map": _word("t[12][ _-]?map"),
}
# These say whose scan it is, or when it was taken: sub-t1, post-op, or the C of control C_07.
_NOT_ABOUT_SEQUENCE = _word(
    "(?:sub|ses|task|run)-[a-z0-9]+|(?:pre|post)[ _-](?:op|operative|surgery|treatment|rt)"
    "|^c[ _-][0-9]+"
)


@functools.lru_cache(maxsize=200_000)
def sequence_name(text: str) -> str | None:
    """Recognise the sequence in a file name, a BIDS suffix or a DICOM series description.

    Gives "flair", "t2", "t1" or "t1c" (T1 with contrast agent); the name of a look-alike such as
    "t2star"; or None.

    >>> [sequence_name(t) for t in ["AX T2 FLAIR", "t2_tirm_tra_dark-fluid", "T1 POST", "scan7"]]
    ['flair', 'flair', 't1c', None]
    """
    text = _NOT_ABOUT_SEQUENCE.sub("", text)
    for name, pattern in _OTHERS.items():
        if pattern.search(text):
            return name
    if t1 := _T1.search(text):  # A "T1 FLAIR" is T1-weighted.
        if t1[1]:  # In p1_pre_t1ce, the "pre" is about the visit.
            return "t1" if _WITHOUT_AGENT.search(text, t1.end()) else "t1c"
        return "t1c" if _WITH_AGENT.search(text) and not _WITHOUT_AGENT.search(text) else "t1"
    if _FLAIR.search(text):
        return "flair"
    return "t2" if _T2.search(text) else None


def standard_name(name: object) -> str:
    """Give the usual name of a sequence that the user asked for, or else theirs in lower case."""
    return sequence_name(str(name)) or str(name).strip().lower()


def is_named(sequence: str) -> bool:
    """Tell whether a name says which sequence this is. A channel's number does not."""
    return sequence != UNNAMED and not sequence.isdecimal()


def has_word(text: str, word: str) -> bool:
    """Tell whether a name such as ``p1_cbv`` holds a word such as ``cbv``."""
    return _word(re.escape(word)).search(text) is not None


def without_sequence(stem: str, own_names: Iterable[str] = ()) -> str:
    """Take the sequence out of a file's name: ``p1_t1_post`` becomes ``p1``."""
    patterns = [_word(re.escape(name)) for name in own_names if is_named(name)]
    if sequence_name(stem):
        patterns += [_FLAIR, _T1, _T2, *_OTHERS.values(), _WITHOUT_AGENT, _WITH_AGENT]
    for pattern in patterns:
        stem = re.sub(f"[ _.+-]*{pattern.pattern}", "", stem, flags=re.IGNORECASE)
    return stem.strip(" _.-")
