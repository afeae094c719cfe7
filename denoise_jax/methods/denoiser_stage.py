"""The commonest kind of stage: one network, one loss and one optimiser."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import optax
from flax import linen as nn
from ml_collections import ConfigDict

from denoise_jax.config import scaled_steps
from denoise_jax.images.scaling import Scaling
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.networks import apply_training, init_network
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params

Denoise = Callable[[jax.Array, jax.Array], jax.Array]  # The network in training mode: (images, channel) -> images.


def denoiser_stage[StageBatch](
    name: str,
    config: ConfigDict,
    *,
    network: nn.Module,
    optimizer: optax.GradientTransformation,
    loss: Callable[[Denoise, StageBatch, jax.Array], jax.Array],
    batches: Callable[[int], Iterator[StageBatch]],
    scaling: Scaling,
    initial: Export | None = None,
) -> Stage[TrainState, StageBatch]:
    """`config[name]` holds the stage's `steps`, `batch_size` and `crop`.

    `loss` is given the network, a batch and a random key for each example. The mean of what it returns is minimised.
    """
    settings = config[name]

    def init(key: jax.Array, results: Results) -> TrainState:
        variables = initial.variables if initial else init_network(network, key, settings.crop, scaling.colours)
        return TrainState.create(variables, optimizer)

    def mean_loss(params: Params, batch_stats: BatchStats, inputs: Any) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        def denoise(images: jax.Array, channel: jax.Array) -> jax.Array:
            nonlocal batch_stats
            result, batch_stats = apply_training(network, params, batch_stats, images, channel)
            return result

        value = loss(denoise, *inputs).mean()
        return value, (batch_stats, {})

    return Stage(
        name=name,
        steps=scaled_steps(config, settings.steps),
        batch_size=settings.batch_size,
        batch_size_key=f"{name}.batch_size",
        scaling=scaling,
        init=init,
        batches=batches,
        step=lambda state, batch, keys: state.descend(optimizer, mean_loss, (batch, keys), config.microbatches),
        export=lambda state: Export.of(network, state.variables),
    )
