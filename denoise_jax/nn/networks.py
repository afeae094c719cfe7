"""Building and calling a denoiser network.

A denoiser is a linen module with `__call__(images, channel, train=False)`. It maps N x height x width x colours in
model units to the same shape; `channel` is each image's index among the model's fluorescence channels.
One whose `takes_context` is true is also called with `context=`, the planes beside each image, if there are any.
"""

import ast
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from denoise_jax.errors import UserError
from denoise_jax.nn.context import Context
from denoise_jax.nn.parallel import compute_dtype, true_float32
from denoise_jax.nn.types import BatchStats, Params, Variables
from denoise_jax.registry import NETWORKS


def build_network(call: str, precision: str) -> nn.Module:
    """From a registered name, with arguments if wanted: "dncnn(depth=5, width=32)"."""
    name, bracket, rest = call.partition("(")
    kind = NETWORKS[name.strip()]
    try:
        parsed: Any = ast.parse(f"network({rest if bracket else ')'}", mode="eval").body
        arguments = {keyword.arg: hashable(ast.literal_eval(keyword.value)) for keyword in parsed.keywords}
        network = kind(*(hashable(ast.literal_eval(value)) for value in parsed.args), **arguments)
    except (SyntaxError, AttributeError, ValueError, TypeError) as error:
        raise UserError(f"Cannot build {call!r} ({error}). Write it as {name}(KEY=VALUE, ...).") from error
    return with_precision(network, precision)


def hashable(argument: Any) -> Any:
    """With tuples for lists: a network must be hashable to be compiled."""
    return tuple(map(hashable, argument)) if isinstance(argument, list) else argument


def with_precision(network: nn.Module, precision: str) -> nn.Module:
    """A network takes part in mixed precision by having a field `dtype`."""
    has_dtype = any(own.name == "dtype" for own in fields(network))
    return network.clone(dtype=compute_dtype(precision)) if has_dtype else network


def jit_once[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """For initialisers, which run once, and on a CPU take five times as long to compile with optimisation."""
    options = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None
    return jax.jit(function, compiler_options=options)(*arguments)


def takes_context(network: nn.Module) -> bool:
    return getattr(network, "takes_context", False)


def removes_hot_pixels(network: nn.Module) -> bool:
    return getattr(network, "removes_hot_pixels", False)


def _if_any(context: Context | None) -> dict[str, Any]:
    return {"context": context} if context else {}


def init_variables(network: nn.Module, key: jax.Array, images: jax.Array) -> Variables:
    context = (
        Context(jnp.stack([images] * 2, axis=1), *jnp.ones((2, len(images), 2))) if takes_context(network) else None
    )
    return dict(network.init(key, images, jnp.zeros(len(images), jnp.int32), **_if_any(context)))


def init_network(network: nn.Module, key: jax.Array, side: int, colours: int) -> Variables:
    return jit_once(partial(init_variables, network), key, jnp.zeros((1, side, side, colours)))


@partial(jax.jit, static_argnums=0)
def apply_network(
    network: nn.Module, variables: Variables, images: jax.Array, channel: jax.Array, context: Context | None = None
) -> jax.Array:
    """In evaluation mode. Equal networks, such as those of a run's rounds, share one compiled program."""
    with true_float32():
        return jnp.asarray(network.apply(variables, images, channel, **_if_any(context)))


def apply_training(
    network: nn.Module, params: Params, batch_stats: BatchStats, *inputs: jax.Array, context: Context | None = None
) -> tuple[jax.Array, BatchStats]:
    """The output in training mode, and the updated batch stats."""
    variables = {"params": params, "batch_stats": batch_stats}
    output, updated = network.apply(variables, *inputs, train=True, mutable=["batch_stats"], **_if_any(context))
    return output, updated.get("batch_stats", {})
