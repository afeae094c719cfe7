"""GAN2GAN's settings. The defaults are the `gan2gan` preset; docs/gan2gan.md explains each."""

from pathlib import Path

from ml_collections import ConfigDict

from denoise_jax.config import CHOOSE, check_context, flatten, require, require_positive, shared_defaults
from denoise_jax.errors import UserError
from denoise_jax.registry import LOSSES

# Settings that only one of the two kinds of `networks` reads. A change to the other's is refused.
ONLY_FOR = {
    "fast": ("windows", "rounds.kept_residual", "rounds.blend"),
    "paper": (
        "patches",
        *(
            f"wgan.{key}"
            for key in ("crop", "depths", "width", "learning_rate", "image_weight", "cycle_weight", "sigmoid")
        ),
    ),
}


def defaults() -> ConfigDict:
    config = shared_defaults("gan2gan")
    config.networks = "fast"  # Or "paper".
    config.context = CHOOSE  # In stacks, the planes on each side that are used.
    config.windows = 256  # How many squares of 128x128 pixels are learned from, at most.
    config.patches = {
        "rule": "wavelet",  # Or "gcbd".
        "size": 96,
        "stride": 8,  # The authors' is 24, for sets with far more flat ground than Train400 has.
        # The wavelet rule's lambda, or a multiple of GCBD's mu and gamma. At 0 it is set just above the smoothest
        # patch's, to keep at most `share` of the patches and `wanted`, which is the number that the authors advise.
        "threshold": 0.0,
        "share": 0.1,
        "wanted": 10_000,
        "most": 100_000,
    }
    config.wgan = {
        "steps": 300,
        "epochs": 0,  # Above 0, passes over the noise samples take the place of `steps`.
        "batch_size": 8,
        "crop": 64,
        "depths": (15, 17),  # Of g2 and of g3,
        "width": 64,  # and their channels.
        "critic_updates": 1,
        "critic_widths": (16, 32),
        "critic_clip": 0.0,  # Weight clipping; 0 for none.
        "critic_penalty": 1.0,  # Gradient penalty; 0 for none.
        "critic_learning_rate": 1e-3,
        "learning_rate": 4e-4,  # g2's and g3's.
        "noise_learning_rate": 1e-3,  # g1's.
        "noise_weight": 5.0,
        "image_weight": 1.0,
        "cycle_weight": 10.0,
        "sigmoid": True,
    }
    config.rounds = {
        "steps": (300, 1100),  # One entry a round.
        "batch_size": 8,
        "crop": 48,
        "target": "expectation",  # Or "noisy".
        # The share of its residual that a teacher gets back where it has detail. The last entry serves later rounds.
        "kept_residual": (0.3,),
        "blend": 0.8,  # How far a round's model lies from its teacher's weights towards the trained ones.
        "loss": "l2",  # Or another registered one.
        "optimizer": "muon",  # Or "adam".
        "learning_rate": 1e-3,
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
        config, "windows", *(f"wgan.{key}" for key in ("batch_size", "width", "critic_updates", "critic_widths"))
    )
    require_positive(config, *(f"rounds.{key}" for key in ("steps", "batch_size", "crop")))
    check_context(config.context)
    other, usual = "paper" if config.networks == "fast" else "fast", flatten(defaults())
    for key, value in flatten(config).items():
        if key.startswith(ONLY_FOR[other]) and value != usual[key]:
            preset = "gan2gan_paper" if other == "paper" else "gan2gan"
            raise UserError(f"{key} has a meaning only with --config={preset}. Leave it out.")
    if not all(0 <= share <= 1 for share in (*config.rounds.kept_residual, config.rounds.blend)):
        raise UserError("rounds.kept_residual and rounds.blend take shares from 0 to 1.")
    if config.patches.size % 16 or config.rounds.crop % 16:
        raise UserError("patches.size and rounds.crop must be multiples of 16.")
    if config.networks == "paper" and not config.wgan.crop == config.rounds.crop == 64 <= config.patches.size:
        raise UserError(
            "The paper's g1 makes 64x64 patches: wgan.crop and rounds.crop must be 64, and patches no smaller."
        )
    if len(config.wgan.depths) != 2 or min(config.wgan.depths) < 2:
        raise UserError("wgan.depths takes g2's and g3's numbers of layers, each at least 2.")
    if config.init_from == "pretrained" and not Path(config.init_from).exists():
        raise UserError("The default preset starts from the pretrained model anyway. Leave init_from out.")
    if config.data.unpaired:
        raise UserError(
            "data.unpaired is for MSFN. GAN2GAN learns from unpaired images anyway: give them as data.noisy."
        )
