"""Time hybridfeat against its peers, each in a process of its own, and print a table's rows.

A *side* is a function and its arguments. The function imports and loads what it needs, and returns
what is timed. This file imports no large library, so that each side's memory is its own.
"""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import suppress

import numpy as np
import psutil
from joblib.externals.loky import get_reusable_executor

HEADER = """| Work | Peer | Ours, s | Peer, s | Ratio | Runs | Relative difference | Peak MB, ours / peer |
|---|---|---|---|---|---|---|---|"""
LONG = 60  # A run of more seconds than this is made once, and a shorter one three times.


def timed(run, items):
    start = time.perf_counter()
    result = run(items)
    return result, time.perf_counter() - start


def fastest(candidates, sample):
    """Choose the setting that is quickest on a sample. Each is run twice, to warm it up."""
    return min(candidates, key=lambda run: min(timed(run, sample)[1] for _ in range(2)))


def time_side(side, items, warm_up):
    """Give a side's result, and the seconds of each of its runs."""
    set_up, *arguments = side
    run = set_up(*arguments)
    if warm_up:
        run(items[: max(2, len(items) // 8)])
    result, first = timed(run, items)
    return result, [first, *(timed(run, items)[1] for _ in range(2 if first < LONG else 0))]


def _in_child(*arguments):
    try:
        return time_side(*arguments)
    finally:
        get_reusable_executor().shutdown()


def measure(side, items, warm_up):
    """Give what ``time_side`` gives in a new process, and the peak MB of it and its workers."""
    peak = 0
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        task = pool.submit(_in_child, side, items, warm_up)
        while not wait([task], 0.2).done:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(p.memory_info().rss for p in psutil.Process().children(True)))
    return *task.result(), peak / 2**20


def difference(result, expected, tolerance):
    """Give the relative difference. A peer that lacks leading columns is compared on the others."""
    error = np.linalg.norm(result[..., -expected.shape[-1] :] - expected) / np.linalg.norm(expected)
    return f"{error:.0e}{'' if error <= tolerance else ' DISAGREE'}"


def contest(work, items, ours, rivals, tolerance, warm_up=True):
    """Print a row for each rival. With a tolerance of None, the results are not compared."""
    result, runs, memory = measure(ours, items, warm_up)
    for name, rival in rivals.items():
        expected, peer_runs, peer_memory = measure(rival, items, warm_up)
        error = "" if tolerance is None else difference(result, expected, tolerance)
        seconds, peer = statistics.median(runs), statistics.median(peer_runs)
        print(
            f"| {work} | {name} | {seconds:.3g} | {peer:.3g} | {peer / seconds:.2f} | {len(runs)} / {len(peer_runs)} "
            f"| {error} | {memory:.0f} / {peer_memory:.0f} |",
            flush=True,
        )
