"""Sharing out a CPU. XLA runs a small convolution on one core only, so each core needs work of its own."""

import os
from contextlib import suppress

import jax

from denoise_jax.threads import core_count

MOST_CPU_DEVICES = 4  # Each one repeats the optimiser's work, and the slowest core sets the pace.

_is_split = False


def split_cpu() -> None:
    """For training, give each core a device, unless the user has chosen a number."""
    global _is_split
    is_flagged = "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if is_flagged or jax.config.values["jax_num_cpu_devices"] > 0 or jax.distributed.is_initialized():
        return
    with suppress(RuntimeError):  # JAX is running already.
        jax.config.update("jax_num_cpu_devices", min(core_count(), MOST_CPU_DEVICES))
        _is_split = True


def is_cpu_split() -> bool:
    """Whether the devices are those of `split_cpu`, which the user did not ask for."""
    return _is_split and jax.default_backend() == "cpu"
