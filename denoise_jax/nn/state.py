"""The state of parameters under one optimiser, and one step of gradient descent on it."""

from collections.abc import Callable
from typing import Any, Self

import jax
import optax
from flax import struct

from denoise_jax.nn.accumulation import mean_over_microbatches
from denoise_jax.nn.networks import jit_once
from denoise_jax.nn.parallel import mean_over_devices
from denoise_jax.nn.types import BatchStats, Metrics, Params, Variables


class TrainState(struct.PyTreeNode):
    """A stage that has more to keep adds fields in a subclass."""

    params: Params
    batch_stats: BatchStats
    opt_state: optax.OptState

    @classmethod
    def create(cls, variables: Variables, optimizer: optax.GradientTransformation, **more: Any) -> Self:
        params = variables["params"]
        return cls(params, variables.get("batch_stats", {}), jit_once(optimizer.init, params), **more)

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}

    def apply_gradients(
        self, optimizer: optax.GradientTransformation, gradients: Params, batch_stats: BatchStats
    ) -> Self:
        """`gradients` are this device's. Their mean over devices is applied."""
        updates, opt_state = optimizer.update(mean_over_devices(gradients), self.opt_state, self.params)
        params = optax.apply_updates(self.params, updates)
        return self.replace(params=params, batch_stats=batch_stats, opt_state=opt_state)

    def descend[Inputs](
        self,
        optimizer: optax.GradientTransformation,
        loss: Callable[[Params, BatchStats, Inputs], tuple[jax.Array, tuple[BatchStats, Metrics]]],
        inputs: Inputs,
        microbatches: int,
    ) -> tuple[Self, Metrics]:
        """One update. `loss` gives a mean over its inputs' rows, then new batch stats and any further metrics."""

        def differentiate(batch_stats: BatchStats, microbatch: Inputs) -> tuple[BatchStats, Any]:
            with_gradients = jax.value_and_grad(loss, has_aux=True)
            (value, (batch_stats, metrics)), gradients = with_gradients(self.params, batch_stats, microbatch)
            return batch_stats, (gradients, {"loss": value, **metrics})

        batch_stats, means = mean_over_microbatches(differentiate, microbatches, self.batch_stats, inputs)
        gradients, metrics = means
        return self.apply_gradients(optimizer, gradients, batch_stats), metrics
