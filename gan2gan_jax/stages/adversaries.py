"""How both presets' W-GANs are optimised."""

import jax
import optax
from ml_collections import ConfigDict

from denoise_jax.config import scaled_steps
from denoise_jax.nn.state import TrainState


def step_count(config: ConfigDict, samples: int) -> int:
    epoch = -(-samples // config.wgan.batch_size)
    return scaled_steps(config, config.wgan.epochs * epoch or config.wgan.steps)


def generator_adam(rate: float, steps: int, last_share: float = 0.0) -> optax.GradientTransformation:
    """Constant for the first third (10 of the paper's 30 epochs), then falling to that share of the rate."""
    return optax.adam(optax.linear_schedule(rate, last_share * rate, steps - steps // 3, steps // 3), b1=0.5, b2=0.999)


def critic_rmsprop(rate: float) -> optax.GradientTransformation:
    """PyTorch's. With Optax's defaults a clipped critic's steps are 10 to 100 times smaller."""
    return optax.rmsprop(rate, decay=0.99, eps_in_sqrt=False)


def clipped(critics: TrainState, limit: float) -> TrainState:
    """A limit of 0 is none."""
    params = jax.tree.map(lambda weight: weight.clip(-limit, limit), critics.params) if limit else critics.params
    return critics.replace(params=params)
