"""Running networks on this process's devices and cores, while the caller decodes, prepares and encodes."""

import itertools
import queue
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from flax import linen as nn

from denoise_jax.nn.context import Context
from denoise_jax.nn.cores import is_cpu_split
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.types import Variables
from denoise_jax.threads import thread_count

BATCH_PIXELS = 128**2  # Smaller tiles are run together.

Row = tuple[np.ndarray, np.int32, Context | None]  # One image of `apply_network`'s inputs.


@dataclass
class _Batch:
    network: nn.Module
    variables: Variables
    size: int
    rows: list[Row] = field(default_factory=list)
    outputs: Future[np.ndarray] | None = None


class Workers:
    """A thread for each core of a CPU, or for each other device. There are two at least, so that one is always ready.

    A batch's size depends on the tile's shape alone. So does the program, and no result depends on what else is run.
    """

    def __init__(self) -> None:
        # A program is compiled for each device, but any number of threads can run it on one.
        devices = jax.local_devices()[: 1 if is_cpu_split() else None]
        self.count = max(2, len(devices), thread_count() * (jax.default_backend() == "cpu"))
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for device in itertools.islice(itertools.cycle(devices), self.count):
            self._free.put(device)
        self._placed: dict[tuple[int, Any], Variables] = {}
        self._filling: dict[object, _Batch] = {}
        self._threads = ThreadPoolExecutor(self.count)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def start(self, network: nn.Module, variables: Variables, row: Row) -> Callable[[], np.ndarray]:
        """What it returns waits for the network's output."""
        image, _, context = row
        key = id(variables), image.shape, context and context.planes.shape
        if key not in self._filling:
            self._filling[key] = _Batch(network, variables, max(1, BATCH_PIXELS // image[..., 0].size))
        batch = self._filling[key]
        at = len(batch.rows)
        batch.rows.append(row)

        def sent() -> Future[np.ndarray]:
            batch.outputs = batch.outputs or self._threads.submit(self._run, self._filling.pop(key))
            return batch.outputs

        if len(batch.rows) == batch.size:
            sent()
        return lambda: sent().result()[at]

    def _run(self, batch: _Batch) -> np.ndarray:
        rows = itertools.islice(itertools.cycle(batch.rows), batch.size)
        inputs, device = jax.tree.map(lambda *own: np.stack(own), *rows), self._free.get()
        try:
            if (key := (id(batch.variables), device)) not in self._placed:
                self._placed[key] = jax.device_put(batch.variables, device)
            return np.asarray(apply_network(batch.network, self._placed[key], *inputs))
        finally:
            self._free.put(device)
