"""What step 1 leaves: samples of the noise, and a model to draw more from once g1 is trained."""

from dataclasses import dataclass

import numpy as np

from gan2gan_jax.noise.model import NoiseModel


@dataclass(frozen=True)
class Survey[Model: NoiseModel]:
    """Apart from the model, everything has a row for each sample."""

    model: Model
    noise: np.ndarray  # N x side x side x colours, in model units.
    level: np.ndarray  # The same shape: the signal that it lay on.
    row: np.ndarray  # In the model.
    channel: np.ndarray
    span: np.ndarray  # How many stored values one model unit is.
    weight: np.ndarray  # How often the W-GAN should draw it.
    is_judged: np.ndarray  # Whether g1 is judged on it.
