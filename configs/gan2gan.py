"""The default: blind, no tuning, up to two minutes on two cores.

    denoise-jax denoise INPUT OUTPUT

docs/results.md has its times and scores.
"""

from ml_collections import ConfigDict

from gan2gan_jax.config import defaults


def get_config() -> ConfigDict:
    return defaults()
