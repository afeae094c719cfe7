"""Makes the shipped pretrained denoisers, from generated pictures, clean photographs and simulated noise.

    denoise-jax train --config=pretrain --config.data.clean=PHOTOGRAPHS --workdir=RUN

docs/pretraining.md has its data and times.
"""

from ml_collections import ConfigDict

from gan2gan_jax.pretraining.method import defaults


def get_config() -> ConfigDict:
    return defaults()
