"""Dask, reached through joblib's back end. Nothing here imports it unless it is in use."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
from joblib.parallel import get_active_backend

from . import _cache

_PIECE_BYTES = 64 * 2**20


def worker_threads() -> int | None:
    """Give the threads of the Dask worker that runs this code, if one does."""
    try:
        return sys.modules["distributed"].get_worker().state.nthreads
    except KeyError, ValueError:
        return None


def active_client() -> Any:
    """Give the client of joblib's Dask back end, if work should go from here to its processes."""
    client = getattr(get_active_backend()[0], "client", None)
    if client is None or worker_threads() or client.scheduler.address.startswith("inproc:"):
        return None
    return client


def spread(tasks: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Give the tasks' results as they come. (joblib would run them here, for a lone worker.)"""
    from distributed import as_completed

    client = active_client()
    futures = [client.submit(task, pure=False) for task in tasks]
    try:
        for future in as_completed(futures):
            yield future.result()
            future.release()
    finally:
        client.cancel(futures)


@contextmanager
def sharing_features(client: Any) -> Iterator[None]:
    """After the block, copy the features that it used from the memory cache to each worker's."""
    with _cache.recording() as used:
        yield
    piece, size = {}, 0
    for number, (key, row) in enumerate(entries := _cache.entries(used).items(), 1):
        piece[key], size = row, size + row.nbytes
        if size > _PIECE_BYTES or number == len(entries):
            client.run(_cache.adopt, piece, on_error="ignore")  # one that misses them computes them
            piece, size = {}, 0


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Run a block on the cluster of a Dask scheduler, or here if there is no address."""
    if address is None:
        yield
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError('A scheduler needs Dask: pip install "hybridfeat[dask]".') from None
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        try:
            yield
        except KilledWorker as error:
            raise OSError("The Dask workers keep dying. Give them more memory.") from error
