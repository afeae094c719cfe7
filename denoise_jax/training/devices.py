"""Running a step on several devices."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from threadpoolctl import threadpool_limits

from denoise_jax.errors import UserError
from denoise_jax.methods.stage import Stage, Step
from denoise_jax.nn.cores import is_cpu_split
from denoise_jax.nn.parallel import DEVICE_AXIS, mean_over_devices, true_float32
from denoise_jax.nn.types import Metrics

STEPS_AHEAD = 4  # Enough to keep the devices busy, and few enough that a request to stop is met soon.


def serial_lapack() -> AbstractContextManager[object]:
    """After each call, OpenBLAS's threads spin on the cores that the devices need, which slows MSFN's step by 70%."""
    import scipy.linalg  # noqa: F401  JAX loads this library late, and only a loaded one can be limited.

    return threadpool_limits(1, "blas")


def describe() -> str:
    hosts = f" in {jax.process_count()} processes" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}{hosts}"


def count_for(stage: Stage, microbatches: int) -> int:
    """How many devices share the stage's batch: all of them, or of those from `split_cpu` as many as divide it."""
    count = jax.device_count()
    if is_cpu_split():
        count = max((n for n in range(1, count + 1) if stage.batch_size % (n * microbatches) == 0), default=1)
    if stage.batch_size % (parts := count * microbatches):
        below = stage.batch_size // parts * parts
        sizes = " or ".join(str(size) for size in (below, below + parts) if size)
        among = f"{count} device(s)" + (f" in {microbatches} microbatches" if microbatches > 1 else "")
        raise UserError(
            f"{stage.name}'s batch of {stage.batch_size} does not divide among {among}. "
            f"Set {stage.batch_size_key} to {sizes}."
        )
    return count


@lru_cache(maxsize=1)  # Stages in a row that share a step compile it once.
def parallel_step(own_step: Step) -> Callable[[Any, Any, jax.Array, int], tuple[Any, Metrics]]:
    """Compile a stage's step. The state has no device axis, so a checkpoint does not depend on the devices."""

    def step[State](state: State, batch: Any, stage_key: jax.Array, number: int) -> tuple[State, Metrics]:
        # Keys follow the example, not the device: any number of devices draws the same noise.
        share = len(jax.tree.leaves(batch)[0])
        examples = jax.lax.axis_index(DEVICE_AXIS) * share + np.arange(share)
        step_key = jax.random.fold_in(jax.random.wrap_key_data(stage_key), number)
        with true_float32():
            state, metrics = own_step(state, batch, jax.vmap(jax.random.fold_in, (None, 0))(step_key, examples))
        return state, mean_over_devices(metrics)

    return jax.pmap(step, DEVICE_AXIS, in_axes=(None, 0, None, None), out_axes=None)


def replicate[State](state: State, count: int) -> State:
    """Place the state as a step returns it, or the second step would be compiled again."""
    local = jax.local_devices()[: count // jax.process_count()]
    return jax.device_put(state, NamedSharding(Mesh(np.array(local), (DEVICE_AXIS,)), PartitionSpec()))


def share_out[StageBatch](batches: Iterator[StageBatch], count: int) -> Iterator[StageBatch]:
    """Split this host's part of each batch among its devices. Dispatching a step starts its batch's transfer.

    Batches are made several at a time: on a CPU each step empties the caches, which makes the first one slow.
    """
    local = count // jax.process_count()
    while burst := list(islice(batches, STEPS_AHEAD)):
        yield from [jax.tree.map(lambda x: x.reshape(local, -1, *x.shape[1:]), batch) for batch in burst]
