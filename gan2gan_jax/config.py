"""GAN2GAN's settings. The defaults are the `gan2gan` preset; docs/gan2gan.md explains each."""

from ml_collections import ConfigDict

from denoise_jax.config import require, require_positive, shared_defaults
from denoise_jax.errors import UserError
from denoise_jax.registry import LOSSES


def defaults() -> ConfigDict:
    config = shared_defaults("gan2gan")
    config.networks = "fast"  # Or "paper".
    config.patches = {
        "rule": "wavelet",  # Or "gcbd".
        "size": 64,
        "stride": 16,
        # The wavelet rule's lambda, or a multiple of GCBD's mu and gamma. At 0 it is set to keep the smoothest
        # `share` of the patches, and no more than `wanted`.
        "threshold": 0.0,
        "share": 0.004,
        "wanted": 2000,
        "most": 100_000,
    }
    config.wgan = {
        "steps": 200,
        "epochs": 0,  # Above 0, passes over the smooth patches take the place of `steps`.
        "batch_size": 8,
        "crop": 32,
        "critic_updates": 1,
        "critic_widths": (16, 32, 64),
        "critic_clip": 0.0,  # Weight clipping; 0 for none.
        "critic_penalty": 1.0,  # Gradient penalty; 0 for none.
        "critic_learning_rate": 1e-3,
        "learning_rate": 1e-3,
        "noise_learning_rate": 2e-5,  # g1's.
        "noise_weight": 5.0,
        "image_weight": 1.0,
        "cycle_weight": 10.0,
        "sigmoid": True,
    }
    config.rounds = {
        "steps": (200, 200, 300, 700, 1800, 9000),  # One entry a round.
        "batch_size": 8,
        "crop": 48,
        "target": "expectation",  # Or "noisy".
        # The share of its residual that a teacher gets back where it has detail. The last entry serves later rounds.
        "kept_residual": (0.7, 0.0, 0.1, 0.3, 0.35),
        "loss": "l2",  # Or another registered one.
        "optimizer": "muon",  # Or "adam".
        "learning_rate": 4e-3,
        "widths": (32, 64),  # The fast denoiser's, from fine to coarse.
    }
    return config


def validate(config: ConfigDict) -> None:
    require(config, "networks", ("fast", "paper"))
    require(config, "patches.rule", ("wavelet", "gcbd"))
    require(config, "rounds.target", ("expectation", "noisy"))
    require(config, "rounds.loss", LOSSES.names())
    require(config, "rounds.optimizer", ("muon", "adam"))
    require_positive(config, *(f"patches.{key}" for key in ("size", "stride", "share", "wanted", "most")))
    require_positive(
        config, *(f"wgan.{key}" for key in ("steps", "batch_size", "crop", "critic_updates", "critic_widths"))
    )
    require_positive(config, *(f"rounds.{key}" for key in ("steps", "batch_size", "crop", "widths")))
    if len(config.rounds.widths) != 2:
        raise UserError("rounds.widths takes two widths, such as 32,64.")
    if not all(0 <= share <= 1 for share in config.rounds.kept_residual):
        raise UserError("rounds.kept_residual takes shares from 0 to 1.")
    if any(side % 16 for side in (config.patches.size, config.wgan.crop, config.rounds.crop)):
        raise UserError("patches.size, wgan.crop and rounds.crop must be multiples of 16.")
    if not 32 <= config.wgan.crop <= config.patches.size:
        raise UserError("wgan.crop must be at least 32 and at most patches.size.")
    if config.networks == "paper" and not config.wgan.crop == config.rounds.crop == 64:
        raise UserError("The paper's g1 makes 64x64 patches, so wgan.crop and rounds.crop must be 64.")
    if config.data.unpaired:
        raise UserError(
            "data.unpaired is for MSFN. GAN2GAN learns from unpaired images anyway: give them as data.noisy."
        )
