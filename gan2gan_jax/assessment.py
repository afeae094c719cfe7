"""Did it work? Estimates made without clean images, by trying each round on real noise and on generated noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from denoise_jax.layers import box_mean
from denoise_jax.stage import Batch, Results, Tree, apply_network
from gan2gan_jax import noise_model, verdict, wgan
from gan2gan_jax.networks import Networks, rebuild
from gan2gan_jax.noise_statistics import band_powers, spread_out
from gan2gan_jax.survey import ChannelSurvey
from gan2gan_jax.teaching import restore_texture

SIDE = 64
MOST_PICTURES = 32
CHUNK = 32
TEXTURE_SHARE = 0.33
# A later round is passed over only if an earlier one's estimated error is lower by this share of the noise's variance.
CLEAR_LEAD = 0.02
EMPTY_BAND = 0.05  # Differences in a band with less than this share of the mean power do no harm.
STRUCTURE_BLOCK = 16
STRUCTURE_EXCESS = 1.5


@dataclass(frozen=True)
class Trial:
    """Squares of one channel's pictures, and stand-ins for them whose noise is generated and therefore known."""

    batch: Batch
    clean: np.ndarray
    noise: np.ndarray

    def per_picture(self, values: np.ndarray) -> np.ndarray:
        _, owners = np.unique(self.batch["example"], return_inverse=True)
        return np.bincount(owners, values.mean(axis=(1, 2, 3), dtype=np.float64)) / np.bincount(owners)


def assess(
    networks: Networks, surveys: Sequence[ChannelSurvey], whites: Sequence[float], squares: int, results: Results
) -> dict[str, Any]:
    """`whites` are the sensor's full range in each channel's model units: the peak that PSNR refers to."""
    rounds = [name for name in results if name != wgan.NAME]
    extras = results[wgan.NAME].extras

    def denoise(name: str, images: np.ndarray, batch: Batch) -> np.ndarray:
        parts = [slice(at, at + CHUNK) for at in range(0, len(images), CHUNK)]
        denoiser, variables = rebuild(results[name]), results[name].variables
        return np.concatenate([apply_network(denoiser, variables, images[p], batch["channel"][p]) for p in parts])

    trials = []
    for channel, survey in enumerate(surveys):
        batch = _squares(survey, channel, CHUNK * -(-squares // (CHUNK * len(surveys))))
        estimate = denoise(rounds[-1], batch["noisy"], batch)
        trials.append(Trial(batch, *jax.device_get(_simulate(networks, extras, batch, estimate))))

    def try_round(name: str, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        """The residual on real noise, and the error on generated noise."""
        real, simulated = trial.batch["noisy"], trial.clean + trial.noise
        return real - denoise(name, real, trial.batch), denoise(name, simulated, trial.batch) - trial.clean

    outcomes = {name: [try_round(name, trial) for trial in trials] for name in rounds}
    risks = {
        name: float(np.mean([_risk(trial, *outcome) for trial, outcome in zip(trials, own, strict=True)]))
        for name, own in outcomes.items()
    }
    kept = choose_round(risks)
    channels = [
        {**_estimates(trial, *outcome, white), **_generator_fit(networks, extras, survey, channel)}
        for channel, (trial, outcome, white, survey) in enumerate(
            zip(trials, outcomes[kept], whites, surveys, strict=True)
        )
    ]
    means = {key: float(np.mean([own[key] for own in channels])) for key in channels[0]}
    return {**verdict.judge(channels), "kept_stage": kept, **means, "channels": channels, "risks": risks}


def choose_round(risks: dict[str, float]) -> str:
    return [name for name, risk in risks.items() if risk <= min(risks.values()) + CLEAR_LEAD][-1]


def _squares(survey: ChannelSurvey, channel: int, count: int) -> Batch:
    """As many squares from each of a few pictures, smooth or not."""
    candidates, rng = survey.candidates, np.random.default_rng(0)
    owners = np.resize(spread_out(np.unique(candidates.owners), MOST_PICTURES), count)
    chosen = np.array([rng.choice(np.flatnonzero(candidates.owners == owner)) for owner in owners])
    return {
        "noisy": candidates.values(chosen)[:, :SIDE, :SIDE],
        "example": np.array([candidates.pictures[owner].example for owner in owners], np.int32),
        "channel": np.full(count, channel, np.int32),
    }


@partial(jax.jit, static_argnums=0)
def _simulate(networks: Networks, extras: Tree, batch: Batch, estimate: jax.Array) -> tuple[jax.Array, jax.Array]:
    brightness, tables = box_mean(estimate, 1), extras["tables"]
    strength = noise_model.strength(tables, brightness, batch)
    keys = jax.random.split(jax.random.key(0), len(estimate))
    noise = noise_model.generate(networks, extras["g1"], keys, estimate.shape[1], batch["channel"])
    clean = restore_texture(batch["noisy"], estimate, strength, TEXTURE_SHARE)
    return clean, noise_model.scaled(tables, noise, brightness, batch)


def _penalised_errors(trial: Trial, residual: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Each picture's squared error by Efron's covariance penalty.

    It is the residual's power, less the noise's, plus twice what passes of the noise. Each square's mean is left out,
    so that undoing a clipping does not count.
    """
    residual, noise = (x - x.mean(axis=(1, 2), keepdims=True) for x in (residual, trial.noise))
    return trial.per_picture(np.square(residual) - np.square(noise) + 2 * error * noise)


def _risk(trial: Trial, residual: np.ndarray, error: np.ndarray) -> float:
    return float(np.mean(_penalised_errors(trial, residual, error) / (trial.per_picture(trial.noise**2) + 1e-20)))


def _estimates(trial: Trial, residual: np.ndarray, error: np.ndarray, white: float) -> dict[str, float]:
    def psnr(squared_errors: np.ndarray) -> float:
        return float(np.mean(10 * np.log10(white**2 / squared_errors.clip(1e-10 * white**2))))

    # Both err on the low side: the stand-ins lack the detail that was lost, and the penalty trusts the noise's level.
    remaining = np.maximum(trial.per_picture(np.square(error)), _penalised_errors(trial, residual, error))
    expected = trial.noise - error  # The residual that generated noise leaves.
    std = np.sqrt(np.square(trial.noise).mean(axis=(1, 2, 3), keepdims=True)) + 1e-10
    real_bands, expected_bands = (band_powers(x / std).mean(axis=0) + 1e-10 for x in (residual, expected))
    ratios = (real_bands / expected_bands)[1:]  # The lowest band is mostly the picture's.
    real_blocks, expected_blocks = (_block_powers(x / std) for x in (residual, expected))
    ceiling = STRUCTURE_EXCESS * np.quantile(expected_blocks, 0.95)
    return {
        "estimated_psnr_before": psnr(trial.per_picture(np.square(trial.noise))),
        "estimated_psnr_after": psnr(remaining),
        "noise_share_of_range": float(np.median(std)),
        "residual_power": float(np.median(real_blocks) / (np.median(expected_blocks) + 1e-10)),
        "residual_whiteness": float(np.exp(np.log(ratios).mean()) / ratios.mean()),
        "residual_structure": float((real_blocks > ceiling).mean()),
    }


def _block_powers(images: np.ndarray) -> np.ndarray:
    count, side = len(images), images.shape[1] // STRUCTURE_BLOCK
    return np.square(images).reshape(count, side, STRUCTURE_BLOCK, side, -1).mean(axis=(2, 4))


def _generator_fit(networks: Networks, extras: Tree, survey: ChannelSurvey, channel: int) -> dict[str, float]:
    """g1 in evaluation mode against the smooth patches."""
    real, generated = noise_model.real_and_generated(networks, extras["g1"], survey, channel)
    floor = EMPTY_BAND * real.var() + 1e-20
    ratios = (band_powers(generated).mean(axis=0) + floor) / (band_powers(real).mean(axis=0) + floor)
    generated = generated - generated.mean(axis=(1, 2), keepdims=True)
    return {
        "generated_std_ratio": float(generated.std() / (real.std() + 1e-10)),
        "generated_spectrum_error": float(np.exp(np.abs(np.log(ratios[1:])).max())),
        # A collapsed generator repeats one pattern, which is then all of the samples' mean.
        "generated_fixed_pattern": float(generated.mean(axis=0).var() / (generated.var() + 1e-20)),
    }
