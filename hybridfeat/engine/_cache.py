"""The per-image feature cache: bounded in memory, and optionally in a folder as well."""

import io
import os
import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np
from cachetools import LRUCache

from ..io import absolute, replacing
from ._memory import usable_memory

_DEFAULT_MB = min(4096, usable_memory() // 3 // 2**20)
MEMORY_BYTES = int(os.environ.get("HYBRIDFEAT_CACHE_MB", _DEFAULT_MB)) * 2**20
_ENTRY_BYTES = 512  # a key and its book-keeping


def new_memory() -> LRUCache:
    return LRUCache(MEMORY_BYTES, lambda row: row.nbytes + _ENTRY_BYTES)


_memory = new_memory()
_lock = threading.Lock()
_recorded: ContextVar[set[str] | None] = ContextVar("recorded", default=None)
_temporary: ContextVar[LRUCache | None] = ContextVar("temporary", default=None)


def clear_cache() -> None:
    """Empty this process's cache of features. Cache folders are left as they are."""
    with _lock:
        _memory.clear()


@contextmanager
def remembering() -> Iterator[None]:
    """Give the estimators that have ``cache=False`` one bounded memory, for the block alone."""
    outer = _temporary.get()
    token = _temporary.set(new_memory() if outer is None else outer)
    try:
        yield
    finally:
        _temporary.reset(token)


def cache_place(cache: bool | str | os.PathLike[str]) -> bool | str | LRUCache:
    """Turn an estimator's ``cache`` parameter into the place that ``Cache`` takes."""
    if isinstance(cache, str | os.PathLike):
        return absolute(cache)
    return bool(cache) if cache or (memory := _temporary.get()) is None else memory


@contextmanager
def recording() -> Iterator[set[str]]:
    """Collect the names of the computations that use this process's memory alone."""
    names: set[str] = set()
    token = _recorded.set(names)
    try:
        yield names
    finally:
        _recorded.reset(token)


def entries(names: set[str]) -> dict[tuple[str, str], np.ndarray]:
    with _lock:
        return {key: _memory[key] for key in list(_memory) if key[0] in names}


def adopt(found: dict[tuple[str, str], np.ndarray]) -> None:
    """Take in the ``entries`` of another process."""
    for (name, image), row in found.items():
        Cache(True, name).put(image, row)


class Cache:
    """The rows of one computation, by image. ``place`` is the ``cache`` parameter, or a memory."""

    def __init__(self, place: bool | str | LRUCache, computation: str) -> None:
        self._enabled = place is not False
        self._memory = place if isinstance(place, LRUCache) else _memory
        self._folder = Path(place, computation) if isinstance(place, str) else None
        self._name = str(self._folder or computation)
        if place is True and (names := _recorded.get()) is not None:
            names.add(computation)

    def get(self, image: str) -> np.ndarray | None:
        if not self._enabled:
            return None
        with _lock:
            row = self._memory.get((self._name, image))
        if row is None and self._folder and (row := _read(self._path(image))) is not None:
            self._remember(image, row)
        return row

    def can_hold(self, size: int) -> bool:
        """Tell whether this many bytes will stay, and warn if a cache in memory is too small."""
        if self._enabled and not self._folder and size > MEMORY_BYTES:
            warnings.warn(
                "These images' maps do not all fit in the memory cache, so some are computed "
                "again in each pass. Name a folder as cache (--cache) to avoid that.",
                stacklevel=1,
            )
            return False
        return self._enabled

    def in_memory(self, image: str) -> bool:
        return self._enabled and (self._name, image) in self._memory

    def put(self, image: str, row: np.ndarray) -> None:
        if folder := self._folder:
            try:
                _write(self._path(image), row)
            except OSError as error:  # A full or read-only cache costs time, but not the result.
                self._folder = None
                warnings.warn(
                    f"Cannot write to the cache {folder.parent}: {error.strerror}. "
                    "Going on without it.",
                    stacklevel=1,
                )
        if self._enabled:
            self._remember(image, row.copy())

    def _path(self, image: str) -> Path:
        return Path(self._name, image[:2], image[2:])

    def _remember(self, image: str, row: np.ndarray) -> None:
        if row.nbytes + _ENTRY_BYTES <= self._memory.maxsize:
            with _lock:
                self._memory[self._name, image] = row


def _write(path: Path, row: np.ndarray) -> None:
    """Write one entry: a CRC-32, then the row in ``.npy`` form."""
    content = io.BytesIO()
    np.save(content, row)
    with replacing(path) as temporary:
        temporary.write_bytes(zlib.crc32(content.getbuffer()).to_bytes(4) + content.getvalue())


def _read(path: Path) -> np.ndarray | None:
    """Give an entry, or None if it is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    if len(content) <= 4 or zlib.crc32(memoryview(content)[4:]).to_bytes(4) != content[:4]:
        return None
    stream = io.BytesIO(content)
    stream.seek(4)
    return np.load(stream)
