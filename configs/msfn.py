"""MSFN for a CPU: supervised, in 20 to 40 minutes on two cores.

    denoise-jax train --config=msfn --config.data.noisy=NOISY --config.data.clean=CLEAN --workdir=RUN

Without data.noisy, synthetic noise is added to the clean images. docs/results.md has its times and scores.
"""

from ml_collections import ConfigDict

from msfn_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.model.update(pyramid=True, projection=3)
    # On smaller crops the coarsest branch sees little but their border.
    config.train.update(steps=12_000, batch_size=2, crop=96, learning_rate=4e-3)
    config.loss.dual_weight = 0.01  # The paper's 0.1 pays the denoiser for leaving noise in its result.
    return config
