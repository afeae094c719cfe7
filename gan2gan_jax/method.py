"""GAN2GAN as the shared code sees it. The rest is imported on first use, so that a config loads without JAX."""

from importlib import import_module

from denoise_jax.methods.method import Method
from gan2gan_jax import config, description

METHOD = Method(
    defaults=config.defaults,
    validate=config.validate,
    describe=description.describe,
    unused_keys=description.unused_keys,
    plan=lambda *given: import_module("gan2gan_jax.recipe").plan(*given),
    sample_noise=lambda *given: import_module("gan2gan_jax.noise.sampling").sample_noise(*given),
    starts_from=("pretrain",),
    length_keys=("rounds.steps",),
    recipe=2,
)
