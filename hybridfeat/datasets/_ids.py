"""The ids of a table are matched to the names of scans.

``TCGA-CS-4941`` finds ``TCGA_CS_4941_19960909``, and ``7`` finds ``sub-007``. Only whole words are
compared, so ``p1`` never finds ``p10``. A doubtful match is an error.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from ..io import first_few
from ._names import without_visit

Words = tuple[str, ...]

_DATE = re.compile(r"[ _.-]+(19|20)[0-9]{2}[_.-]?[01][0-9][_.-]?[0-3][0-9]$")


class Likeness(IntEnum):
    """How closely an id fits a name. The closest fit wins."""

    EXACT = 0
    SPELLING = 1  # They differ in letter case or punctuation.
    START = 2  # The name goes on after the id, as with a date.
    NUMBER = 3  # A spreadsheet may have dropped the id's leading zeros, or it has no prefix.


@dataclass(frozen=True)
class Match:
    """The id that fits a scan's name, and the words of the name that it stands for."""

    id: str
    likeness: Likeness
    words: Words


def _words(name: str) -> Words:
    return tuple(re.findall(r"[0-9]+|[^\W\d_]+", name.casefold()))


def _without_zeros(words: Words) -> Words:
    return tuple(word.lstrip("0") or "0" if word.isdecimal() else word for word in words)


def _starts(name: str) -> Iterator[Words]:
    """Give the beginnings of a name that can be an id: ``a_1_b`` gives ``a_1``, but not ``a``."""
    parts = re.split(r"[\W_]+", name)
    for count in range(1, len(parts)):
        if re.search("[0-9]", parts[count - 1]):
            yield _words(" ".join(parts[:count]))
    yield _words(without_visit(_DATE.sub("", name)))


def _without_prefix(words: Words) -> Iterator[Words]:
    """Give the words, and what is left of them without a prefix such as ``sub`` or ``patient``."""
    yield words
    while len(words) > 1 and not words[0].isdecimal():
        yield (words := words[1:])


class Ids:
    """The ids in one column of a table."""

    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = set(ids)
        self._by_words: dict[Words, set[str]] = defaultdict(set)
        self._by_number: dict[Words, set[str]] = defaultdict(set)
        for one in self._ids:
            self._by_words[_words(one)].add(one)
            self._by_number[_without_zeros(_words(one))].add(one)

    def closest(self, name: str) -> list[Match]:
        """Give the ids that fit a name most closely. More than one means doubt."""
        whole, starts = _words(name), list(_starts(name))
        if name in self._ids:
            return [Match(name, Likeness.EXACT, whole)]
        numbers = [
            (w, _without_zeros(rest)) for w in (whole, *starts) for rest in _without_prefix(w)
        ]
        for likeness, index, keys in [
            (Likeness.SPELLING, self._by_words, [(whole, whole)]),
            (Likeness.START, self._by_words, [(start, start) for start in starts]),
            (Likeness.NUMBER, self._by_number, numbers),
        ]:
            found = {one: words for words, key in keys if key for one in index.get(key, ())}
            if found:
                return [Match(one, likeness, found[one]) for one in sorted(found)]
        return []


def check_unambiguous(matches: dict[str, list[Match]], table: str) -> None:
    """Refuse a scan that fits several ids, and an id that fits several patients."""
    mend = "Write the ids as the scans are named."
    owners: dict[str, dict[Words, str]] = defaultdict(dict)
    for name, own in matches.items():
        if len(own) > 1:
            ids = first_few([match.id for match in own])
            raise ValueError(
                f"The scan {name} is ambiguous: it fits the ids {ids} of {table}. {mend}"
            )
        for match in own:
            owners[match.id].setdefault(match.words, name)
    for one, names in owners.items():
        if len(names) > 1:
            scans = first_few(list(names.values()))
            raise ValueError(f"The id {one} of {table} is ambiguous: it fits {scans}. {mend}")
