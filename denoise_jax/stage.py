"""The contract between a method and the training loop."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import jax
from jax.typing import DTypeLike

from denoise_jax.tiling import TilePolicy

Tree = Any
Batch = dict[str, Any]
Metrics = dict[str, jax.Array]
Step = Callable[[Tree, Batch, jax.Array], tuple[Tree, Metrics]]

DEVICE_AXIS = "devices"


def mean_over_devices(tree: Tree) -> Tree:
    """Average gradients or statistics inside a step, so that every device makes the same update."""
    return jax.lax.pmean(tree, DEVICE_AXIS)


def compute_dtype(precision: str) -> DTypeLike:
    """The type of the networks' inner convolutions. Parameters, first and last layers, PCA and losses are float32."""
    if precision == "auto":
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return precision


def jit_once(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """For initialisers, which run once, and on a CPU take five times as long to compile with optimisation."""
    options = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options)(*arguments)


@dataclass(frozen=True)
class Export:
    """What a stage leaves behind: a denoiser, and whatever else later stages or notebooks need."""

    network: str  # A key of the method's `DENOISERS`.
    arguments: dict[str, Any]
    tiles: TilePolicy
    variables: Tree
    extras: Tree = field(default_factory=dict)


def constructor_arguments(network: Any) -> dict[str, Any]:
    """What it takes to build a linen module again. A stored model computes in float32, whatever trained it."""
    left_out = ("name", "parent", "dtype")
    return {own.name: getattr(network, own.name) for own in fields(network) if own.name not in left_out}


@partial(jax.jit, static_argnums=0)
def apply_network(network: Any, variables: Tree, images: jax.Array, channel: jax.Array) -> jax.Array:
    """Equal networks, such as those of a run's rounds, share one compiled program."""
    return network.apply(variables, images, channel)


Results = Mapping[str, Export]


@dataclass(frozen=True)
class Stage:
    """One run of the loop.

    `step` is pure, and sees one device's share of a batch with one random key per example. Its metrics are scalars.
    """

    name: str
    steps: int
    batch_size: int
    batch_size_key: str  # Where the config sets it.
    init: Callable[[jax.Array, Results], Tree]
    batches: Callable[[int], Iterator[Batch]]  # From the given step on.
    step: Step
    export: Callable[[Tree], Export]
