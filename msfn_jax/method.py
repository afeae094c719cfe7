"""MSFN as the shared code sees it. The rest is imported on first use, so that a config loads without JAX."""

from importlib import import_module

from denoise_jax.methods.method import Method
from msfn_jax import config, description

METHOD = Method(
    defaults=config.defaults,
    validate=config.validate,
    describe=description.describe,
    unused_keys=description.unused_keys,
    length_keys=("train.steps",),
    plan=lambda *given: import_module("msfn_jax.recipe").plan(*given),
)
