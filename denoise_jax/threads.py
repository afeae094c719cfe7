"""A thread for each core, for work in NumPy and XLA, which release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from denoise_jax import progress

MOST_THREADS = 8  # Each holds a tile's features, and one caller cannot feed more.


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return min(core_count(), MOST_THREADS)


def map_on_cores[Result](function: Callable[..., Result], *items: Iterable[object]) -> Iterator[Result]:
    """In order. It can be cancelled between two results."""
    threads = ThreadPoolExecutor(thread_count())
    try:
        for result in threads.map(function, *items):
            progress.check()
            yield result
    finally:
        threads.shutdown(cancel_futures=True)
