"""What the report says of how a GAN2GAN model was made."""

from denoise_jax.config import flatten, get_config
from denoise_jax.methods.method import Training
from gan2gan_jax.config import ONLY_FOR

PRETRAINED = "a network that was pretrained on generated pictures and photographs with simulated noise"
DEPARTS = "This default procedure departs from the published GAN2GAN, which trains larger networks from scratch"


def describe(training: Training) -> str:
    config = training.config
    if not config:
        return "The model was trained on noisy images alone. No record of its settings was at hand."
    source = f"{training.planes} plane(s)" + " with synthetic noise" * training.has_synthetic_noise
    start = "an earlier model" if config["init_from"] else PRETRAINED
    names = [*training.steps][: [*training.steps].index(training.stage) + 1]
    rounds = [training.steps[name] for name in names if name.startswith("round_")]
    taught = f"{len(rounds)} round(s), {sum(rounds)} steps in all, on pairs made with generated noise"
    if config["networks"] == "paper" or training.recipe == 1:
        denoiser = f"the denoiser was trained for {taught}" if rounds else "its generator g2 served as the denoiser"
        learned = (
            f"Without clean references, a Wasserstein GAN learned the noise of {source} in {training.steps['wgan']} "
            f"steps, and {denoiser}{f', starting from {start}' * bool(config['init_from'] and rounds)}."
        )
        return f"{learned} {_against_the_paper(training)}"
    if not rounds:
        return f"The model was {start}. It was not adapted to these images, so no step of GAN2GAN shaped the result."
    refined = f" and refined by a Wasserstein GAN for {steps} steps" if (steps := training.steps["wgan"]) else ""
    pupil = f"A network {config['denoiser']} was then trained" if config["denoiser"] else "That model was then adapted"
    return (
        f"The starting point was {start}. Without clean references, a noise model was fitted to what it removed from "
        f"up to {config['windows']} windows of {source}{refined}. {pupil} for {taught}. {DEPARTS}, takes its noise "
        "samples from smooth patches alone, and has a second critic and a cycle loss."
    )


def _against_the_paper(training: Training) -> str:
    if training.config["networks"] != "paper":
        return (
            "This was the default of version 0.1.0, which departs from the published GAN2GAN in networks and schedule."
        )
    published, own = flatten(get_config("gan2gan_paper")), ("effort", "denoiser", "patches.", "wgan.", "rounds.")
    changes = [
        f"{key} = {value}"
        for key, value in training.config.items()
        if key.startswith(own)
        and key in published
        and (tuple(value) if isinstance(value, list) else value) != published[key]
    ]
    exceptions = f", except for {', '.join(changes)}" if changes else ""
    return f"The settings were those of the gan2gan_paper preset, which follows the published method{exceptions}."


def unused_keys(training: Training) -> list[str]:
    config = training.config
    unused = [*ONLY_FOR["fast"], "context"] if config["networks"] == "paper" else [*ONLY_FOR["paper"], "data.feeder"]
    if not training.steps.get("wgan"):
        unused += [key for key in config if key.startswith("wgan.") and (key != "wgan.steps" or config[key])]
    if "round_1" not in training.steps:
        unused += ["rounds.", "effort", "precision", "microbatches", "checkpoint_seconds"]
    return [*unused, "wgan.steps" if config["wgan.epochs"] else "wgan.epochs"]
