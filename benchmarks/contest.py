"""Time hybridfeat against its peers, each in a process of its own, and print a table's rows.

A *side* is a function and its arguments. The function imports and loads what it needs, and returns
what is timed. This file imports no large library, so that each side's memory is its own.
"""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from functools import partial

import numpy as np
import psutil
from joblib.externals.loky import get_reusable_executor

HEADER = """| Work | Peer | Ours, s | Peer, s | Ratio | Runs | Relative difference | Peak MB, ours / peer |
|---|---|---|---|---|---|---|---|"""
LONG = 60  # A run of more seconds than this is made once, and a shorter one in three turns.
TURN = 1  # A turn lasts at least this many seconds.
PAUSE = 0.2  # These seconds let the threads of the side before stop spinning.

new_process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
_ready = {}  # In a side's own process, this holds its timed run, by its name.


def timed(run, items):
    start = time.perf_counter()
    result = run(items)
    return result, time.perf_counter() - start


def fastest(candidates, sample):
    """Choose the setting that is quickest on a sample. Each is run twice, to warm it up."""
    return min(candidates, key=lambda run: min(timed(run, sample)[1] for _ in range(2)))


def _set_up(name, side, items, warm_up):
    set_up, *arguments = side
    run = set_up(*arguments)
    if warm_up:
        run(items[: max(2, len(items) // 8)])
    _ready[name] = partial(timed, run, items)


def _run(name):
    return _ready[name]()


def _stop_workers():
    get_reusable_executor().shutdown()


class Side:
    """A side that is set up in a process of its own, where it waits between its runs."""

    def __init__(self, name, side, items, warm_up):
        self.name, self.seconds, self.peak_mb = name, [], 0
        self._pool = new_process()
        self._process = psutil.Process(self._pool.submit(os.getpid).result())
        self._call(_set_up, name, side, items, warm_up)

    def _call(self, *call):
        """Make a call in the side's process, and watch the memory of it and its workers."""
        task = self._pool.submit(*call)
        while not wait([task], 0.2).done:
            with suppress(psutil.NoSuchProcess):
                family = self._process, *self._process.children(recursive=True)
                self.peak_mb = max(self.peak_mb, sum(p.memory_info().rss for p in family) / 2**20)
        return task.result()

    def take_turn(self):
        """Run again, as often as it takes to fill a turn. A long run is not repeated."""
        if self.seconds and self.seconds[0] >= LONG:
            return
        time.sleep(PAUSE)
        before = len(self.seconds)
        while sum(self.seconds[before:]) <= TURN:
            self.result, seconds = self._call(_run, self.name)
            self.seconds.append(seconds)

    def close(self):
        self._call(_stop_workers)
        self._pool.shutdown()


def difference(result, expected, tolerance):
    """Give the relative difference. A peer that lacks leading columns is compared on the others."""
    error = np.linalg.norm(result[..., -expected.shape[-1] :] - expected) / np.linalg.norm(expected)
    return f"{error:.0e}{'' if error <= tolerance else ' DISAGREE'}"


def contest(work, items, ours, rivals, tolerance, warm_up=True):
    """Print a row for each rival. With a tolerance of None, the results are not compared.

    The sides take turns, so that a machine whose speed drifts favours none of them.
    """
    with ExitStack() as stack:
        we, *peers = sides = [
            stack.enter_context(closing(Side(name, side, items, warm_up)))
            for name, side in ({"hybridfeat": ours} | rivals).items()
        ]
        for side in sides * 3:
            side.take_turn()
    for peer in peers:
        error = "" if tolerance is None else difference(we.result, peer.result, tolerance)
        our_time, peer_time = statistics.median(we.seconds), statistics.median(peer.seconds)
        print(
            f"| {work} | {peer.name} | {our_time:.3g} | {peer_time:.3g} | {peer_time / our_time:.2f} "
            f"| {len(we.seconds)} / {len(peer.seconds)} | {error} | {we.peak_mb:.0f} / {peer.peak_mb:.0f} |",
            flush=True,
        )
