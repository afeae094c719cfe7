"""Streaming large planes. Each is decoded once for a visit of many steps, and gives one crop in each of them.

Every position in the batch has visits of its own, so a batch's crops are of as many planes as ever, and a host decodes
only what its positions need. Which plane a crop is of depends on its number alone.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from denoise_jax.feed.sampler import Sampler

DECODED_PIXELS = 2**18  # In a step. Visits last as long as it takes to stay under that,
LONGEST_VISIT = 512  # up to so many steps.
DECODED_AHEAD = 1 / 8  # Of a visit, the next one's plane is decoded in the background.
STRAGGLING_STEPS = 8  # Threads may ask for crops this far out of order.


def visit_steps(areas: np.ndarray, batch_size: int) -> int:
    return int(np.clip(batch_size * np.average(areas, weights=areas) / DECODED_PIXELS, 1, LONGEST_VISIT))


class Visits[Loaded]:
    def __init__(self, sampler: Sampler, steps: int, batch_size: int, load: Callable[[int], Loaded]) -> None:
        self._sampler, self._steps, self._batch_size, self._load = sampler, steps, batch_size, load
        self._lock, self._pool = threading.Lock(), ThreadPoolExecutor()
        self._held: list[dict[int, Future[Loaded]]] = [{} for _ in range(batch_size)]

    def __call__(self, number: int) -> Loaded:
        """What crop `number` is cut from."""
        step, position = divmod(number, self._batch_size)
        step += position * self._steps // self._batch_size  # Positions take turns to move on.
        visit, held = step // self._steps, self._held[position]
        with self._lock:
            for wanted in (visit, int(step + DECODED_AHEAD * self._steps) // self._steps):
                if wanted not in held:
                    drawn = self._sampler.draw(wanted * self._batch_size + position)[0]
                    held[wanted] = self._pool.submit(self._load, drawn)
            for old in [own for own in held if own < (step - STRAGGLING_STEPS) // self._steps]:
                del held[old]
            loading = held[visit]
        return loading.result()

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
