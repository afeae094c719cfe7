"""Every stage of GAN2GAN in seconds, for tests.

denoise-jax denoise INPUT OUTPUT --config=gan2gan_tiny
"""

from ml_collections import ConfigDict

from gan2gan_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.windows = 3
    config.wgan.update(steps=8, batch_size=4, critic_widths=(4, 8))
    config.rounds.update(steps=(10, 10), batch_size=4, crop=32)
    return config
