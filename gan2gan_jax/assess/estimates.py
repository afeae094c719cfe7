"""Did it work? Estimates made without clean images, by trying each round on real noise and on generated noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from denoise_jax.feed.batch import Batch
from denoise_jax.methods.assessment import Assessment, Reading
from denoise_jax.methods.stage import Results
from denoise_jax.nn.layers import box_mean
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.types import Variables
from gan2gan_jax.assess import verdict
from gan2gan_jax.networks.roles import Networks
from gan2gan_jax.noise.model import NoiseModel, generate
from gan2gan_jax.noise.statistics import band_powers, spread_out
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.stages import wgan
from gan2gan_jax.stages.teaching import restore_texture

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
    estimate: np.ndarray  # The last round's.
    clean: np.ndarray
    noise: np.ndarray

    def per_picture(self, values: np.ndarray) -> np.ndarray:
        _, image_indices = np.unique(self.batch.example, return_inverse=True)
        return np.bincount(image_indices, values.mean(axis=(1, 2, 3), dtype=np.float64)) / np.bincount(image_indices)


def assess(
    networks: Networks,
    noise: NoiseModel,
    surveys: Sequence[Survey],
    whites: Sequence[float],
    squares: int,
    results: Results,
    samples: Sequence[tuple[np.ndarray, np.ndarray]],
) -> Assessment:
    """For each channel, `whites` hold the peak that PSNR refers to, and `samples` real and generated noise."""
    rounds = [name for name in results if name != wgan.NAME]
    extras = results[wgan.NAME].extras

    def denoise(name: str, images: np.ndarray | jax.Array, batch: Batch) -> np.ndarray:
        chunks, export = [slice(at, at + CHUNK) for at in range(0, len(images), CHUNK)], results[name]
        return np.concatenate(
            [apply_network(export.network, export.variables, images[c], batch.channel[c]) for c in chunks]
        )

    trials = []
    for channel, survey in enumerate(surveys):
        batch = _squares(survey, channel, CHUNK * -(-squares // (CHUNK * len(surveys))))
        estimate = denoise(rounds[-1], batch.noisy, batch)
        simulated = _simulate(networks, noise.from_extras(extras), extras["g1"], batch, estimate)
        trials.append(Trial(batch, estimate, *jax.device_get(simulated)))

    def try_round(name: str, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        """The residual on real noise, and the error on generated noise."""
        real = np.asarray(trial.batch.noisy)
        estimate = trial.estimate if name == rounds[-1] else denoise(name, real, trial.batch)
        return real - estimate, denoise(name, trial.clean + trial.noise, trial.batch) - trial.clean

    outcomes = {name: [try_round(name, trial) for trial in trials] for name in rounds}
    risks = {
        name: float(np.mean([_risk(trial, *outcome) for trial, outcome in zip(trials, own, strict=True)]))
        for name, own in outcomes.items()
    }
    kept = choose_round(risks)
    channels = [
        {**_estimates(trial, *outcome, white), **_generator_fit(*own)}
        for trial, outcome, white, own in zip(trials, outcomes[kept], whites, samples, strict=True)
    ]
    means = {key: float(np.mean([own[key] for own in channels])) for key in channels[0]}
    return Assessment(*verdict.judge(channels), kept, _readings(means), {**means, "channels": channels, "risks": risks})


def _readings(means: dict[str, float]) -> list[Reading]:
    psnr = f"{means['estimated_psnr_before']:.1f} dB before, {means['estimated_psnr_after']:.1f} dB after"
    return [
        Reading("Estimated PSNR, without references", psnr, "Optimistic where noise is not what the model found"),
        Reading("Residual's power", f"{means['residual_power']:.2f}", "1 is what the noise model predicts"),
        Reading("Residual's whiteness", f"{means['residual_whiteness']:.2f}", "1 is the noise model's spectrum"),
        Reading("Structure in the residual", f"{means['residual_structure']:.1%}", "Blocks that lost more than noise"),
    ]


def choose_round(risks: dict[str, float]) -> str:
    return [name for name, risk in risks.items() if risk <= min(risks.values()) + CLEAR_LEAD][-1]


def _squares(survey: Survey, channel: int, count: int) -> Batch:
    """As many squares from each of a few pictures, smooth or not."""
    candidates, rng = survey.candidates, np.random.default_rng(0)
    image_indices = np.resize(spread_out(np.unique(candidates.image_indices), MOST_PICTURES), count)
    chosen = np.array(
        [rng.choice(np.flatnonzero(candidates.image_indices == image_index)) for image_index in image_indices]
    )
    examples = np.array([candidates.examples[at].index for at in image_indices], np.int32)
    noisy, channels = candidates.values(chosen)[:, :SIDE, :SIDE], np.full(count, channel, np.int32)
    return Batch(jax.device_put(noisy), None, *jax.device_put((examples, channels)))


@partial(jax.jit, static_argnums=0)
def _simulate(
    networks: Networks, model: NoiseModel, g1: Variables, batch: Batch, estimate: jax.Array
) -> tuple[jax.Array, jax.Array]:
    brightness, keys = box_mean(estimate, 1), jax.random.split(jax.random.key(0), len(estimate))
    noise = generate(networks, g1, keys, estimate.shape[1], batch.channel)
    clean = restore_texture(batch.noisy, estimate, model.strength(brightness, batch), TEXTURE_SHARE)
    return clean, model.scaled(noise, brightness, batch)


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


def _generator_fit(real: np.ndarray, generated: np.ndarray) -> dict[str, float]:
    """g1 in evaluation mode against the smooth patches."""
    floor = EMPTY_BAND * real.var() + 1e-20
    ratios = (band_powers(generated).mean(axis=0) + floor) / (band_powers(real).mean(axis=0) + floor)
    generated = generated - generated.mean(axis=(1, 2), keepdims=True)
    return {
        "generated_std_ratio": float(generated.std() / (real.std() + 1e-10)),
        "generated_spectrum_error": float(np.exp(np.abs(np.log(ratios[1:])).max())),
        # A collapsed generator repeats one pattern, which is then all of the samples' mean.
        "generated_fixed_pattern": float(generated.mean(axis=0).var() / (generated.var() + 1e-20)),
    }
