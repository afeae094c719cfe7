"""Spreading tiles over this process's devices."""

import contextvars
import itertools
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax

from denoise_jax.nn.types import Variables

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """A thread for each device, and at least two: one prepares a tile while the other waits for the network."""

    def __init__(self) -> None:
        devices = jax.local_devices()
        self.count = max(2, len(devices))
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for device in itertools.islice(itertools.cycle(devices), self.count):
            self._free.put(device)
        self._placed: dict[tuple[int, Any], Variables] = {}
        # A plane's job waits for its tiles', so they cannot share threads.
        self._planes, self._tiles = ThreadPoolExecutor(self.count), ThreadPoolExecutor(self.count)

    def close(self) -> None:
        for pool in (self._planes, self._tiles):
            pool.shutdown(cancel_futures=True)

    def start(self, job: Callable[[], Result]) -> Future[Result]:
        return self._planes.submit(contextvars.copy_context().run, job)

    def map(
        self, function: Callable[[Variables, Item], Result], variables: Variables, items: Iterable[Item]
    ) -> Iterator[Result]:
        """In order, and only a few ahead. `function` gets the variables on whichever device is free."""

        def on_free_device(item: Item) -> Result:
            device = self._free.get()
            try:
                if (key := (id(variables), device)) not in self._placed:
                    self._placed[key] = jax.device_put(variables, device)
                return function(self._placed[key], item)
            finally:
                self._free.put(device)

        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(self._tiles.submit(contextvars.copy_context().run, on_free_device, item))
            if len(running) > self.count:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
