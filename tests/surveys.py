"""GAN2GAN's survey of a test's arrays."""

import denoise_jax as dj
from denoise_jax.feed import examples
from denoise_jax.feed.dataset import Dataset
from denoise_jax.images.arrays import open_array
from gan2gan_jax.noise.fitted_survey import survey_channel


def survey(*arrays, **patches):
    """The survey, and how many stored values one model unit is."""
    config = dj.get_config()
    config.patches.update(patches)
    data = Dataset(examples.noisy_examples([("", [open_array(array) for array in arrays])]), config)
    return survey_channel(data.sample, config), data.sample[0].conversion.stored_span(arrays[0].dtype)
