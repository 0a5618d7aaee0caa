"""The thread count of numpy's BLAS, which is one setting for the whole process."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_lock = threading.RLock()


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def blas_threads() -> int:
    """Give the threads that BLAS may use. joblib lowers this in its worker processes."""
    return max((library["num_threads"] for library in _libraries().info()), default=cpu_count())


@contextmanager
def limit_blas(threads: int) -> Iterator[None]:
    """Set the thread count for a block. One thread at a time may be inside, so it is restored."""
    with _lock, _libraries().limit(limits=threads):
        yield
