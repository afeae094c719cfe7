"""Pretraining as the shared code sees it. The defaults are the `pretrain` preset; docs/pretraining.md explains them."""

from importlib import import_module
from pathlib import Path

from ml_collections import ConfigDict

from denoise_jax.config import require_positive, shared_defaults
from denoise_jax.errors import UserError
from denoise_jax.methods.method import Method, Training

COLOURS = {"grey": 1, "rgb": 3}
SHIPPED = {kind: Path(__file__).parents[1] / "pretrained" / kind for kind in COLOURS}


def defaults() -> ConfigDict:
    config = shared_defaults("pretrain")
    config.kinds = tuple(COLOURS)
    config.widths = (32, 64, 96)
    config.batch_size = 6
    config.crop = 80
    config.summary_crop = 128  # The crop is a corner of this, which the noise is judged from.
    config.denoising = {"grey_steps": 70_000, "rgb_steps": 60_000, "learning_rate": 1.6e-3, "weight_decay": 0.02}
    config.debiasing = {"steps": 3000, "learning_rate": 5e-3}
    config.fusing = {"steps": 3000, "batch_size": 4, "learning_rate": 8e-3}
    return config


def validate(config: ConfigDict) -> None:
    require_positive(config, "widths", "batch_size", "crop", "fusing.batch_size", "fusing.steps")
    if not config.kinds or not set(config.kinds) <= set(COLOURS) or len(set(config.kinds)) < len(config.kinds):
        raise UserError(f"kinds is {config.kinds}; it takes grey, rgb or both.")
    if config.crop % 16 or config.summary_crop % 16 or not config.crop <= config.summary_crop <= 160:
        raise UserError("crop and summary_crop must be multiples of 16 up to 160, and crop no larger than the other.")
    if len(config.widths) != 3:
        raise UserError("widths takes three, such as 32,64,96.")
    if unread := [key for key in ("data.noisy", "data.unpaired", "data.validation", "denoiser") if config[key]]:
        raise UserError(f"Pretraining has no use for {unread[0]}. It takes clean photographs, as data.clean.")


def describe(training: Training) -> str:
    photographs = " and photographs" if training.config.get("data.clean", True) else ""
    return (
        f"The model was pretrained on generated pictures{photographs} with simulated noise, and was not adapted to "
        "these images. That departs from the published GAN2GAN, which learns from the noisy images themselves."
    )


METHOD = Method(
    defaults=defaults,
    validate=validate,
    plan=lambda config, _, initial: import_module("gan2gan_jax.pretraining.recipe").plan(config, initial),
    describe=describe,
    shipped={"pretrained": tuple(SHIPPED.values())},
)
