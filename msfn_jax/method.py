"""MSFN as the shared code sees it. The rest is imported on first use, so that a config loads without JAX."""

from importlib import import_module

from denoise_jax.methods.method import Method
from msfn_jax import config

METHOD = Method(
    defaults=config.defaults,
    validate=config.validate,
    plan=lambda *given: import_module("msfn_jax.recipe").plan(*given),
)
