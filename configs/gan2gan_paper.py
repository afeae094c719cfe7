"""GAN2GAN's published networks and schedule, for accelerators.

denoise-jax train --config=gan2gan_paper --config.data.noisy=FOLDER --workdir=RUN
"""

from ml_collections import ConfigDict

from gan2gan_jax.config import defaults

WGAN_STEPS = 4680  # 30 epochs of the 10,000 patches that the authors advise, in batches of 64.
ROUND_STEPS = 4800  # 30 epochs of about 20,500 patches, in batches of 128.


def get_config() -> ConfigDict:
    config = defaults()
    config.networks = "paper"
    config.precision = "float32"
    config.data.feeder = "tfdata"
    config.wgan.update(
        steps=WGAN_STEPS,
        batch_size=64,
        critic_updates=5,
        critic_widths=(128, 256, 512),
        critic_clip=0.02,
        critic_penalty=0.0,
        critic_learning_rate=5e-5,
        noise_learning_rate=4e-4,
    )
    config.rounds.update(
        steps=(ROUND_STEPS,) * 3,
        batch_size=128,
        crop=64,
        target="noisy",
        optimizer="adam",
        learning_rate=1e-3,
    )
    return config
