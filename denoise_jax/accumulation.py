"""Gradient accumulation: a device works through its share of a batch in parts, and holds one part's activations."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from denoise_jax.stage import Tree

OnPart = Callable[[Tree, Tree], tuple[Tree, Tree]]  # From statistics and examples to new statistics and outputs.


def over_parts(function: OnPart, parts: int, statistics: Tree, examples: Tree) -> tuple[Tree, Tree]:
    """The last batch-norm statistics, and the parts' outputs stacked.

    Part j is every `parts`-th example from j on, so batch norm sees the same examples on any number of devices.
    """
    if parts == 1:
        statistics, outputs = function(statistics, examples)
        return statistics, jax.tree.map(lambda x: x[None], outputs)
    split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), examples)
    # On CPU a convolution's weight gradient is up to 70 times slower inside a loop.
    return jax.lax.scan(function, statistics, split, unroll=jax.default_backend() == "cpu")


def recomputed(function: OnPart, parts: int) -> OnPart:
    """For differentiating across the parts: each is computed again, instead of its activations being kept."""
    return jax.checkpoint(function) if parts > 1 else function


def mean_over_parts(function: OnPart, parts: int, statistics: Tree, examples: Tree) -> tuple[Tree, Tree]:
    """For outputs that are means over examples: losses and their gradients."""
    statistics, outputs = over_parts(function, parts, statistics, examples)
    return statistics, jax.tree.map(lambda x: x.mean(axis=0), outputs)


def map_over_parts(function: OnPart, parts: int, statistics: Tree, examples: Tree) -> tuple[Tree, Tree]:
    """For outputs with a row per example, which are differentiated later."""
    statistics, outputs = over_parts(recomputed(function, parts), parts, statistics, examples)
    return statistics, jax.tree.map(lambda x: jnp.swapaxes(x, 0, 1).reshape(-1, *x.shape[2:]), outputs)
