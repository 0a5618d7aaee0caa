"""Run jobs over images: look up, decode once, compute in batches, store.

On a CPU, each worker thread takes a few images from file to features. That keeps a batch in one
core's cache, which beats spreading each operation over all the cores. With a GPU, the workers
decode ahead, and the calling thread gathers their images into whole batches.
"""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice, repeat

import numpy as np
import torch
from joblib import effective_n_jobs
from torch import Tensor
from tqdm.auto import tqdm

from ..io import Slice, content_keys
from ._cache import Cache
from ._cluster import active_client, spread
from ._device import computing, count_workers, in_threads, thread_pool
from ._job import Job, batch_limit, built, resize

_TASK = 16  # A task of a cluster has this many batches.
_PIECE = 8  # A worker decodes at most this many images at a time for a GPU.
_AHEAD = 2  # This many batches are decoded before a GPU asks for them.

Decoded = dict[str, dict[int, Tensor]]  # These are images by key, each at every wanted size.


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
    with closing(_Extraction(slices, jobs, n_jobs)) as extraction:
        return extraction.finish(verbose)


def stream(
    slices: Sequence[Slice], jobs: Sequence[Job], step: int, *, n_jobs: int | None, verbose: bool
) -> Iterator[tuple[list[int], list[np.ndarray]]]:
    """Give results too large to hold at once, ``step`` images at a time, with their rows.

    Those in memory come first, before the others can push them out of the cache. While a GPU
    computes one chunk, the next is decoded.
    """
    cache = Cache(jobs[0].cache, jobs[0].key)
    keys = content_keys(image.by_sequence()[0] for image in slices)
    step = max(1, step // len(slices[0].by_sequence()))
    order = sorted(
        range(len(slices)), key=lambda row: (not cache.in_memory(keys[row]), slices[row].files[:1])
    )
    chunks = _cut(order, step)
    waiting = (_Extraction([slices[row] for row in rows], jobs, n_jobs) for rows in chunks)
    begun: deque[_Extraction] = deque()
    at_once = 2 if any(map(_is_on_gpu, jobs)) else 1
    with tqdm(total=len(slices), unit="image", disable=not verbose, leave=False) as bar:
        try:
            for rows in chunks:
                begun.extend(islice(waiting, at_once - len(begun)))
                with closing(begun.popleft()) as extraction:
                    tables = extraction.finish(verbose=False)
                if rows is chunks[0]:
                    cache.can_hold(len(slices) * sum(table[0].nbytes for table in tables))
                yield rows, tables
                bar.update(len(rows))
        finally:
            for extraction in begun:
                extraction.close()


def _cut(items: list, step: int) -> list[list]:
    return [items[start : start + step] for start in range(0, len(items), step)]


def _is_on_gpu(job: Job) -> bool:
    return job.runtime.device.type != "cpu"


class _Table:
    """One job's results, filled first from the cache and then by computing."""

    values: np.ndarray

    def __init__(self, job: Job, rows: dict[str, list[int]], length: int) -> None:
        self.job = job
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

    def compute(self, images: dict[str, Tensor]) -> dict[str, np.ndarray]:
        """Give the rows of some images. Blank ones, as at the ends of a volume, share one row."""
        shown = {key: image for key, image in images.items() if image.numpy().max() != 0}
        rows = zip(shown, self._run(torch.cat([*shown.values()])), strict=True) if shown else ()
        return {key: self._blank_row for key in images if key not in shown} | dict(rows)

    @cached_property
    def _blank_row(self) -> np.ndarray:
        size = self.job.extractor.size
        return self._run(torch.zeros(1, 1, size, size))[0]

    @torch.no_grad()
    def _run(self, images: Tensor) -> np.ndarray:
        """Compute in batches, which are halved for good when the device runs out of memory."""
        function, device = built(self.job), self.job.runtime.device

        def in_batches_of(size: int) -> np.ndarray:
            return np.concatenate(
                [function(b.to(device)).cpu().numpy() for b in images.split(size)]
            )

        return batch_limit(self.job).run(in_batches_of, min(self.job.batch_size, len(images)))


class _Extraction:
    """Some jobs on some images. Making one looks them up, and starts to decode for a GPU."""

    def __init__(self, slices: Sequence[Slice], jobs: Sequence[Job], n_jobs: int | None) -> None:
        if len({len(image.others) for image in slices}) > 1:
            raise ValueError(
                "The images differ in their number of sequences. All must have the same."
            )
        singles = [single for image in slices for single in image.by_sequence()]
        is_cached = any(job.cache is not False for job in jobs)
        rows = defaultdict(list)
        for row, key in enumerate(content_keys(singles) if is_cached else range(len(singles))):
            rows[str(key)].append(row)
        self._length, self._n_jobs, self._workers = len(slices), n_jobs, count_workers(n_jobs)
        self._tables = [_Table(job, rows, len(singles)) for job in jobs]
        self._unfinished = [table for table in self._tables if table.missing]
        self._on_gpu = [table for table in self._unfinished if _is_on_gpu(table.job)]
        self._images = {key: singles[same[0]] for key, same in rows.items()}
        self._missing = [key for key in rows if any(key in t.missing for t in self._unfinished)]
        # A volume's slices follow one another, so that it is decompressed once.
        self._missing.sort(key=lambda key: self._images[key].files[:1])
        self._batch_size = max((table.job.batch_size for table in self._unfinished), default=1)
        self._pool = None
        if self._on_gpu and not active_client():
            self._pool = thread_pool(self._workers, 1)
            step = min(_PIECE, math.ceil(len(self._missing) / self._workers))
            pieces = _cut(self._missing, step)
            self._decoding = map(self._pool.submit, repeat(self._work), pieces)
            ahead = max(self._workers, math.ceil(_AHEAD * self._batch_size / step))
            with computing(1):
                self._queue = deque(islice(self._decoding, ahead))

    def close(self) -> None:
        """Cancel any decoding that has not begun."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def finish(self, verbose: bool) -> list[np.ndarray]:
        """Compute what the cache lacks, and give each job's table."""
        if self._missing:
            here = self._compute_on_gpu if self._on_gpu else self._compute_on_cpu
            total = len(self._missing)
            with tqdm(total=total, unit="image", disable=not verbose, leave=False) as bar:
                (self._compute_on_cluster if active_client() else here)(bar)
        return [t.values.reshape(self._length, -1, *t.values.shape[2:]) for t in self._tables]

    def _work(self, keys: list[str]) -> Decoded:
        """Decode some images, and do the jobs that run on the CPU."""
        sizes = {table.job.extractor.size for table in self._unfinished}
        decoded = {}
        for key in keys:
            image = np.asarray(self._images[key])
            decoded[key] = {size: resize(image, size) for size in sizes}
        self._run([table for table in self._unfinished if table not in self._on_gpu], decoded)
        return decoded

    def _run(self, tables: list[_Table], decoded: Decoded) -> None:
        for table in tables:
            size = table.job.extractor.size
            wanted = {key: sizes[size] for key, sizes in decoded.items() if key in table.missing}
            for key, row in table.compute(wanted).items():
                table.store(key, row, self._images[key])

    def _build(self) -> None:
        """Load the networks with all the cores, before the workers share them."""
        with computing(self._workers), torch.no_grad():
            for table in self._unfinished:
                built(table.job)

    def _compute_on_cpu(self, bar: tqdm) -> None:
        counting = threading.Lock()

        def work(keys: list[str]) -> None:
            self._work(keys)
            with counting:
                bar.update(len(keys))

        self._build()
        step = min(self._batch_size, math.ceil(len(self._missing) / self._workers))
        in_threads(work, _cut(self._missing, step), self._workers)

    def _decoded_images(self) -> Iterator[tuple[str, dict[int, Tensor]]]:
        """Give the workers' images in order, and keep their queue full."""
        while self._queue:
            self._queue.extend(islice(self._decoding, 1))
            yield from self._queue.popleft().result().items()

    def _compute_on_gpu(self, bar: tqdm) -> None:
        self._build()
        images = self._decoded_images()
        with computing(1):
            while batch := dict(islice(images, self._batch_size)):
                self._run(self._on_gpu, batch)
                bar.update(len(batch))

    def _compute_on_cluster(self, bar: tqdm) -> None:
        """Workers get references and return rows, which are stored here as they come."""
        jobs = [replace(table.job, cache=False) for table in self._unfinished]
        share = math.ceil(len(self._missing) / effective_n_jobs(-1))
        chunks = (
            {key: self._images[key].without_mask() for key in keys}
            for keys in _cut(self._missing, min(_TASK * min(job.batch_size for job in jobs), share))
        )
        for done, results in spread(partial(_task, chunk, jobs, self._n_jobs) for chunk in chunks):
            for table, rows in zip(self._unfinished, results, strict=True):
                for key, row in zip(done, rows, strict=True):
                    table.store(key, row, self._images[key])
            bar.update(len(done))


def _task(
    images: dict[str, Slice], jobs: list[Job], n_jobs: int | None
) -> tuple[list[str], list[np.ndarray]]:
    return list(images), extract(list(images.values()), jobs, n_jobs=n_jobs)
