"""Noise near a picture's darkest and brightest possible values.

Clipped noise piles up at a bound, and shot noise of a photon or two rises in spikes from it. Both are close to normal
noise that is cut off there, if it is first moved and widened so that the cut leaves the right mean and strength.
"""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import ndtr

# A "headroom" is the distance from a clean value to a bound, in standard deviations of the noise.
LEAST_HEADROOM = 0.1
AMPLE_HEADROOM = 4.0
HEADROOMS = np.linspace(0, AMPLE_HEADROOM, 161)
# With less headroom than this, a patch shows the bound's effect and not the noise's own shape.
FREE_HEADROOM = 2.5


def cut_moments(centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of max(0, centre + a standard normal)."""
    density, passed = np.exp(-np.square(centre) / 2) / np.sqrt(2 * np.pi), ndtr(centre)
    mean = centre * passed + density
    return mean, np.sqrt((np.square(centre) + 1) * passed + centre * density - np.square(mean))


def uncut(headroom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far towards the bound noise must be moved, and how much widened, to have mean 0 and std 1 once cut."""
    centres = np.linspace(-3, 2 * AMPLE_HEADROOM, 1001)
    means, stds = cut_moments(centres)
    headroom = np.clip(headroom, LEAST_HEADROOM, AMPLE_HEADROOM)
    centre, width = (np.interp(headroom, means / stds, column) for column in (centres, 1 / stds))
    return headroom - centre * width, width


def _look_up(column: np.ndarray, headroom: jax.Array) -> jax.Array:
    return jnp.asarray(column, jnp.float32)[
        jnp.rint(jnp.clip(headroom, 0, AMPLE_HEADROOM) / HEADROOMS[1]).astype(jnp.int32)
    ]


def cut_bias(headroom: jax.Array) -> jax.Array:
    """How far a cut has pushed the mean from its bound, in standard deviations, if the truth is not beyond it."""
    return _look_up(np.minimum(uncut(HEADROOMS)[0], HEADROOMS), headroom)


def confine(noise: jax.Array, below: jax.Array, above: jax.Array) -> jax.Array:
    """Fit noise of mean 0 and std 1 into the headroom below and above it, keeping that mean and std."""
    headroom = jnp.clip(jnp.minimum(below, above), 0, AMPLE_HEADROOM)
    shift, width, reach = (_look_up(column, headroom) for column in (*uncut(HEADROOMS), HEADROOMS.clip(LEAST_HEADROOM)))
    towards = jnp.where(below < above, -1, 1)
    cut = towards * jnp.minimum(towards * width * noise + shift, reach)
    # With still less headroom the noise fades, and with ample headroom even a heavy tail is left whole.
    return jnp.where(headroom < AMPLE_HEADROOM, cut * jnp.minimum(1, headroom / LEAST_HEADROOM), noise)


def confine_patches(noise: jax.Array, headrooms: jax.Array | np.ndarray) -> jax.Array:
    """`confine` for flat NHWC patches, with N x 2 x colours headrooms."""
    return confine(noise, *jnp.moveaxis(headrooms, 1, 0)[:, :, None, None])
