"""Run jobs over images: look up, decode once, compute in batches, store.

Each worker thread takes a few images from file to features, so one thread decodes while another
computes. On a CPU this also keeps a batch in one core's cache, which beats spreading each
operation over all the cores. A GPU takes one batch at a time.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from joblib import effective_n_jobs
from torch import Tensor
from tqdm.auto import tqdm

from ..io import Slice, content_keys
from ._cache import Cache
from ._cluster import active_client, spread
from ._device import computing, count_workers, in_threads
from ._job import Job, built, resize

_TASK = 16  # batches in one task of a cluster


def extract(
    slices: Sequence[Slice],
    jobs: Sequence[Job],
    *,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[np.ndarray]:
    """Give each job's results, with one row per image.

    Each sequence is computed and cached on its own. A result of the shape (a, ...) for one
    sequence becomes (n, sequences x a, ...).
    """
    if len({len(image.others) for image in slices}) > 1:
        raise ValueError("The images differ in their number of sequences. All must have the same.")
    singles = [single for image in slices for single in image.by_sequence()]
    tables = _extract_singles(singles, jobs, n_jobs, verbose)
    return [table.reshape(len(slices), -1, *table.shape[2:]) for table in tables]


def _extract_singles(
    slices: Sequence[Slice], jobs: Sequence[Job], n_jobs: int | None, verbose: bool
) -> list[np.ndarray]:
    cached = any(job.cache is not False for job in jobs)
    keys = content_keys(slices) if cached else [str(i) for i in range(len(slices))]
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    images = {key: slices[same[0]] for key, same in rows.items()}
    tables = [_Table(job, rows, len(slices)) for job in jobs]
    missing = [key for key in images if any(key in table.missing for table in tables)]
    # A volume's slices follow one another, so that it is decompressed once.
    missing.sort(key=lambda key: images[key].files[:1])
    if missing:
        with tqdm(total=len(missing), unit="image", disable=not verbose, leave=False) as bar:
            compute = _compute_on_cluster if active_client() else _compute
            compute(
                {key: images[key] for key in missing}, [t for t in tables if t.missing], n_jobs, bar
            )
    return [table.values for table in tables]


def stream(
    slices: Sequence[Slice], jobs: Sequence[Job], step: int, *, n_jobs: int | None, verbose: bool
) -> Iterator[tuple[list[int], list[np.ndarray]]]:
    """Give results too large to hold at once, ``step`` images at a time, with their rows.

    Those in memory come first, before the others can push them out of the cache.
    """
    cache, keys = (
        Cache(jobs[0].cache, jobs[0].key),
        content_keys(s.by_sequence()[0] for s in slices),
    )
    step = max(1, step // len(slices[0].by_sequence()))
    order = sorted(
        range(len(slices)), key=lambda row: (not cache.in_memory(keys[row]), slices[row].files[:1])
    )
    with tqdm(total=len(slices), unit="image", disable=not verbose, leave=False) as bar:
        for start in range(0, len(order), step):
            rows = order[start : start + step]
            tables = extract([slices[row] for row in rows], jobs, n_jobs=n_jobs)
            if start == 0:
                cache.can_hold(len(slices) * sum(table[0].nbytes for table in tables))
            yield rows, tables
            bar.update(len(rows))


class _Table:
    """One job's results, filled first from the cache and then by computing."""

    values: np.ndarray

    def __init__(self, job: Job, rows: dict[str, list[int]], length: int) -> None:
        self.job, self.batch_size = job, job.batch_size
        self._cache, self._rows, self._length = Cache(job.cache, job.key), rows, length
        self._lock = threading.Lock()
        self.missing = set()
        for key in rows:
            if (row := self._cache.get(key)) is None:
                self.missing.add(key)
            else:
                self._fill(key, row)

    def _fill(self, key: str, row: np.ndarray) -> None:
        with self._lock:
            if not hasattr(self, "values"):
                self.values = np.empty((self._length, *row.shape), row.dtype)
        for position in self._rows[key]:
            self.values[position] = row

    def store(self, key: str, row: np.ndarray, image: Slice) -> None:
        if not np.isfinite(row).all():
            raise ValueError(f"The features of {image.name} are not finite. Check the weights.")
        self._cache.put(key, row)
        self._fill(key, row)

    def run(self, images: Tensor) -> np.ndarray:
        """Compute in batches, which are halved for good when the device runs out of memory."""
        results, done = [], 0
        while done < len(images):
            batch = images[done : done + self.batch_size]
            try:
                results.append(built(self.job)(batch.to(self.job.runtime.device)).cpu().numpy())
                done += len(batch)
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
        return np.concatenate(results)


def _compute(images: dict[str, Slice], tables: list[_Table], n_jobs: int | None, bar: tqdm) -> None:
    workers = count_workers(n_jobs)
    sizes = {table.job.extractor.size for table in tables}
    gpu, counting = threading.Lock(), threading.Lock()

    def work(keys: list[str]) -> None:
        pixels = {}
        for key in keys:
            image = np.asarray(images[key])
            pixels[key] = {size: resize(image, size) for size in sizes}
        for table in tables:
            if wanted := [key for key in keys if key in table.missing]:
                batch = torch.cat([pixels[key][table.job.extractor.size] for key in wanted])
                with (
                    nullcontext() if table.job.runtime.device.type == "cpu" else gpu,
                    torch.no_grad(),
                ):
                    results = table.run(batch)
                for key, row in zip(wanted, results, strict=True):
                    table.store(key, row, images[key])
        with counting:
            bar.update(len(keys))

    keys = list(images)
    step = min(max(table.batch_size for table in tables), math.ceil(len(keys) / workers))
    chunks = [keys[start : start + step] for start in range(0, len(keys), step)]
    with computing(workers), torch.no_grad():
        for table in tables:
            built(table.job)
    in_threads(work, chunks, workers)


def _compute_on_cluster(
    images: dict[str, Slice], tables: list[_Table], n_jobs: int | None, bar: tqdm
) -> None:
    """Workers get references and return rows, which are stored here as they come."""
    keys, jobs = list(images), [replace(table.job, cache=False) for table in tables]
    step = min(_TASK * min(job.batch_size for job in jobs), -(-len(keys) // effective_n_jobs(-1)))
    chunks = (
        {key: images[key].without_mask() for key in keys[start : start + step]}
        for start in range(0, len(keys), step)
    )
    for done, results in spread(partial(_task, chunk, jobs, n_jobs) for chunk in chunks):
        for table, rows in zip(tables, results, strict=True):
            for key, row in zip(done, rows, strict=True):
                table.store(key, row, images[key])
        bar.update(len(done))


def _task(
    images: dict[str, Slice], jobs: list[Job], n_jobs: int | None
) -> tuple[list[str], list[np.ndarray]]:
    return list(images), extract(list(images.values()), jobs, n_jobs=n_jobs)
