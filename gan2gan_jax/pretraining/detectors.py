"""Simulated noise of linear detectors. Pictures are colours x side x side, from 0 to 1."""

import jax
import jax.numpy as jnp
import numpy as np

from gan2gan_jax.pretraining.dice import Dice

ADDITIVE, SHOT, IMPULSIVE, SPECKLE = range(4)
SCENE_SHARES, SPECIMEN_SHARES = (0.5, 0.24, 0.2, 0.06), (0.16, 0.7, 0.04, 0.1)
FEW_PHOTONS = 4.0
MOST_SPOTS = 24


def ndtr(normal: jax.Array) -> jax.Array:
    """The normal distribution function. JAX's own is exact far into the tails, and several times slower."""
    return (1 + jax.lax.erf(normal / 2**0.5)) / 2


def poisson(rate: jax.Array, normal: jax.Array) -> jax.Array:
    """Counts from standard normal draws, without the loop of `jax.random.poisson`.

    Few photons invert the distribution exactly, and more use its Cornish-Fisher expansion.
    """
    few, draw = jnp.minimum(rate, FEW_PHOTONS), ndtr(normal)
    term = jnp.exp(-few)
    total, count = term, jnp.zeros_like(rate)
    for number in range(1, 15):
        count += draw > total
        term *= few / number
        total += term
    many = jnp.rint(rate + jnp.sqrt(rate) * normal + (jnp.square(normal) - 1) / 6).clip(0)
    return jnp.where(rate < FEW_PHOTONS, count, many)


def gamma(shape: jax.Array, normal: jax.Array) -> jax.Array:
    """A gamma variable of mean 1, by Wilson and Hilferty's cube. `shape` is at least 1."""
    return jnp.maximum(0, 1 - 1 / (9 * shape) + normal / (3 * jnp.sqrt(shape))) ** 3


def squared_frequencies(side: int) -> tuple[np.ndarray, np.ndarray]:
    return np.fft.fftfreq(side).astype(np.float32)[:, None] ** 2, np.fft.rfftfreq(side).astype(np.float32) ** 2


def gaussian_gains(side: int, down: jax.Array, across: jax.Array) -> jax.Array:
    """The transfer function of a Gaussian blur of those standard deviations."""
    fy, fx = squared_frequencies(side)
    return jnp.exp(-2 * np.pi**2 * (fy * down**2 + fx * across**2))


def filtered(planes: jax.Array, gains: jax.Array) -> jax.Array:
    return jnp.fft.irfft2(gains * jnp.fft.rfft2(planes), planes.shape[-2:])


def _grain(dice: Dice, side: int, is_specimen: jax.Array) -> jax.Array:
    """A transfer function that keeps the variance of white noise."""
    fy, fx = squared_frequencies(side)
    width, stretch = dice.uniform(0.3, 1.05), jnp.exp(dice.chance(0.4) * dice.uniform(-0.7, 0.7))
    # Optics and intensifiers roll off gently. Demosaicing and resampling are flat, and then cut off.
    order = jnp.maximum(1, dice.uniform(0.4, 2.2))
    falls = [
        jnp.exp(order * jnp.log(2 * np.pi**2 * f * w**2 + 1e-9))
        for f, w in ((fy, width * stretch), (fx, width / stretch))
    ]
    blur = jnp.exp(-falls[0] - falls[1]) + dice.log_uniform(0.01, 0.4)
    memory = dice.uniform(-0.15, 0.6)  # An amplifier that is too slow for the scan.
    lag = 1 / (1 - memory * np.exp(-2j * np.pi * np.sqrt(fx)).astype(np.complex64)) + 0 * fy
    reach = dice.log_uniform(0.7, 7)
    blotches = reach * gaussian_gains(side, reach * stretch, reach / stretch)
    slow = 1 + dice.uniform(0.2, 2) * blotches
    ramp = (fy + fx + 1e-3) ** 0.25 * blur  # Filtered back-projection, and deconvolution.
    kind = dice.choice(
        jnp.where(is_specimen, np.array([0.42, 0.28, 0.14, 0.11, 0.05]), np.array([0.52, 0.12, 0.04, 0.29, 0.03]))
    )
    gains = jnp.select([kind == at for at in (1, 2, 3, 4)], [blur, lag, slow, ramp], 1)
    gains *= 1 + dice.chance(0.2) * dice.uniform(0, 0.3) * blotches  # Any detector drifts a little.
    # No real spectrum has exactly one of those shapes.
    waves = [[np.cos(2 * np.pi * lag * np.sqrt(f)) for lag in range(3)] for f in (fy, fx)]
    ripple = sum(dice.uniform(-1, 1) * down * across for down in waves[0] for across in waves[1])
    gains *= jnp.exp(dice.chance(jnp.where(kind > 0, 0.7, 0.15)) * dice.uniform(0, 0.15) * ripple)
    return gains / jnp.sqrt(jnp.square(jnp.abs(gains)).mean())


def _additive(dice: Dice, first: jax.Array, second: jax.Array) -> jax.Array:
    """Unit variance: normal, with heavy tails, or skewed either way as speckle is after a logarithm."""
    tails, skew = dice.uniform(0.15, 0.7), dice.uniform(0.08, 0.6)
    skew = jnp.where(dice.chance(0.35), -skew / 2, skew)
    heavy = first * jnp.exp(tails * second - tails**2)
    skewed = jnp.sign(skew) * jnp.expm1(skew * first - skew**2 / 2) / jnp.sqrt(jnp.expm1(skew**2))
    kind = dice.choice((0.74, 0.1, 0.16))
    return jnp.select([kind == 1, kind == 2], [heavy, skewed], first)


def _shot(dice: Dice, clean: jax.Array, std: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """Photon counts with read noise, or through a multiplier whose gain varies from photon to photon."""
    light = clean + dice.log_uniform(0.003, 4) * clean.mean() + 1e-5
    photon = jnp.square(std) / light.mean()
    photon = jnp.minimum(photon, light.mean() / 0.015)
    counts = poisson(light / photon, first)
    multiplied = counts * gamma(jnp.maximum(counts, 1) * dice.log_uniform(1, 8), second)
    read = dice.chance(0.8) * dice.log_uniform(0.03, 1) * std
    # Rolled, a field is independent of itself, which saves drawing another.
    return photon * jnp.where(dice.chance(0.4), multiplied, counts) - light + read * jnp.roll(second, (17, 29), (1, 2))


def _impulsive(dice: Dice, std: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    share = jnp.where(dice.chance(0.7), dice.uniform(0.04, 0.25), dice.log_uniform(0.005, 0.3))
    height = jnp.minimum(std / jnp.sqrt(share), 0.3) * dice.log_uniform(0.2, 1)
    impulses = jnp.where(dice.chance(0.6), 3**0.5 * (2 * ndtr(first) - 1), first)
    floor = dice.log_uniform(0.01, 0.4) * first * jnp.exp(dice.uniform(0, 0.6) * second)
    return height * jnp.where(ndtr(-second) > 1 - share, impulses, floor)


def defects(dice: Dice, std: jax.Array, first: jax.Array, second: jax.Array) -> jax.Array:
    """Stripes, and hot pixels too faint to be found one by one."""
    rows, columns = (dice.chance(0.1) * dice.log_uniform(0.1, 1) for _ in range(2))
    stripes = rows * second[:, 3, :, None] + columns * first[:, None, :, 5]
    is_hot = ndtr(jnp.roll(second, (31, 7), (1, 2))) < dice.chance(0.12) * dice.log_uniform(3e-4, 4e-3)
    return std * (stripes + is_hot * (3 + 6 * jnp.abs(first)))


def spots(dice: Dice, side: int) -> jax.Array:
    """A few diffraction-limited spots with peaks of about 1. They are what users look for, and the easiest to erase."""
    rows, columns, strengths, ranks = ndtr(dice.field((4, MOST_SPOTS, 1)))
    width = dice.log_uniform(0.9, 2.2)
    down, across = (jnp.exp(-jnp.square((np.arange(side) - side * at) / width) / 2) for at in (rows, columns))
    return (down * (0.6 + 0.8 * strengths) * (ranks < dice.uniform(0.2, 1))).T @ across


def detect(
    dice: Dice,
    clean: jax.Array,
    is_specimen: jax.Array,
    has_spots: jax.Array | bool,
    first: jax.Array,
    second: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The noisy picture, its target, and whether clipping has biased it. `first` and `second` are normal fields."""
    kind = dice.choice(jnp.where(is_specimen, np.array(SPECIMEN_SHARES), np.array(SCENE_SHARES)))
    # A specimen's contrast is arbitrary, so its noise is set against that. Some pictures get next to none.
    contrast = jnp.maximum(clean.std(), jnp.ptp(clean) / 10) + 0.005
    usual = jnp.where(is_specimen, contrast * dice.log_uniform(0.06, 4), dice.log_uniform(0.02, 0.22))
    clean += (
        (is_specimen & has_spots & dice.chance(0.3)) * usual * dice.log_uniform(2, 9) * spots(dice, clean.shape[-1])
    )
    std = usual * jnp.where(dice.chance(0.13), dice.log_uniform(0.003, 0.3), 1)
    if len(clean) > 1:
        std *= jnp.exp(dice.chance(0.5) * jnp.stack([dice.uniform(-0.5, 0.5) for _ in clean]))[:, None, None]
    light = clean + dice.log_uniform(0.02, 1) * clean.mean() + 1e-5
    looks = jnp.maximum(1, jnp.square(light.mean() / std))
    noise = jax.lax.switch(
        kind,
        [
            lambda: std * _additive(dice, first, second),
            lambda: _shot(dice, clean, std, first, second),
            lambda: _impulsive(dice, std, first, second),
            lambda: light * (gamma(looks, first) - 1),
        ],
    )
    noise = filtered(noise, jnp.where(kind == IMPULSIVE, 1, _grain(dice, clean.shape[-1], is_specimen)))
    std = jnp.sqrt(jnp.square(noise).mean())
    noisy = clean + noise + defects(dice, std, first, second)
    # Saturation hides the picture too, and is not to be painted over.
    is_clipped = dice.chance(0.22)
    low = jnp.where(is_clipped, clean.min() + dice.uniform(-1.2, 0.4) * std, -jnp.inf)
    high = jnp.where(is_clipped & dice.chance(0.5), clean.max() * dice.uniform(0.75, 1.1), jnp.inf)
    high = jnp.maximum(high, low + 3 * std)
    target, clipped = clean.clip(low, high), noisy.clip(low, high)
    # Counts that pile up at zero look much the same, but their mean is right.
    is_biased = (kind == ADDITIVE) & ~is_specimen & ((clipped != noisy).mean() > 0.01)
    # Even the finest step makes equal counts exactly equal, as they are in a file.
    step = jnp.maximum(2.0**-16, dice.chance(0.3) * dice.log_uniform(0.1, 1.5) * std)
    offset = is_specimen * dice.chance(0.4) * dice.log_uniform(0.02, 5)
    return offset + step * jnp.rint(clipped / step), offset + target, is_biased
