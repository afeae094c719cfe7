"""Gradient accumulation: a device works through its share of a batch in microbatches, and holds one's activations.

Microbatch j of n is every n-th example from j on, so batch norm sees the same examples on any number of devices.
The carry is handed from each microbatch to the next: batch stats, or None.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp


def _scan(function: Callable[[Any, Any], Any], count: int, carry: Any, inputs: Any) -> tuple[Any, Any]:
    split = jax.tree.map(lambda x: x.reshape(-1, count, *x.shape[1:]).swapaxes(0, 1), inputs)
    # On CPU a convolution's weight gradient is up to 70 times slower inside a loop.
    return jax.lax.scan(function, carry, split, unroll=jax.default_backend() == "cpu")


def mean_over_microbatches[Carry, Inputs, Outputs](
    function: Callable[[Carry, Inputs], tuple[Carry, Outputs]], count: int, carry: Carry, inputs: Inputs
) -> tuple[Carry, Outputs]:
    """For outputs that are means over examples: losses and their gradients. Only their running sum is held."""
    if count == 1:
        return function(carry, inputs)
    traced_once = jax.jit(function)

    def add(so_far: tuple[Carry, Outputs], microbatch: Inputs) -> tuple[tuple[Carry, Outputs], None]:
        carry, outputs = traced_once(so_far[0], microbatch)
        return (carry, jax.tree.map(jnp.add, so_far[1], outputs)), None

    _, shapes = jax.eval_shape(traced_once, carry, jax.tree.map(lambda x: x[::count], inputs))
    (carry, total), _ = _scan(add, count, (carry, jax.tree.map(jnp.zeros_like, shapes)), inputs)
    return carry, jax.tree.map(lambda x: x / count, total)


def map_over_microbatches[Carry, Inputs, Outputs](
    function: Callable[[Carry, Inputs], tuple[Carry, Outputs]], count: int, carry: Carry, inputs: Inputs
) -> tuple[Carry, Outputs]:
    """For outputs with a row for each example, which are differentiated later.

    The backward pass computes each microbatch again, so that its activations need not be kept.
    """
    if count == 1:
        return function(carry, inputs)
    carry, outputs = _scan(jax.checkpoint(function), count, carry, inputs)
    return carry, jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1).reshape(-1, *x.shape[2:]), outputs)
