"""Works on a few tiles at once. numpy releases the interpreter's lock, so threads will do."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each thread holds one tile, so this many keep the peak memory under a gigabyte.
MAX_THREADS = 2

# Finding the loaded libraries takes milliseconds.
_libraries = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread: the products of a fit are too small for more to help."""
    with _libraries().limit(limits=1):
        yield


def on_threads(job: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield `job` of each item in order, computed on a few threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, MAX_THREADS, len(items))
    if threads < 2:
        yield from map(job, items)
        return
    # This thread works too, as only it can reuse the memory that it has freed. It takes jobs not yet begun.
    pool, done_here = ThreadPoolExecutor(threads - 1), {}
    try:
        futures = {index: pool.submit(job, argument) for index, argument in enumerate(items)}
        taken = (index for index in range(len(items)) if index in futures and futures[index].cancel())
        for index in range(len(items)):
            while not futures[index].done() and (spare := next(taken, None)) is not None:
                done_here[spare] = job(items[spare])
            future = futures.pop(index)
            yield done_here.pop(index) if future.cancelled() else future.result()
    finally:
        pool.shutdown(cancel_futures=True)
