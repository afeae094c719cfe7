"""From the assessment's figures to a word and a sentence."""

from collections.abc import Mapping, Sequence

from denoise_jax.methods.assessment import DOUBTFUL, FAILED

STD_TOLERANCE = 1.3
SPECTRUM_TOLERANCE = 3.0
SPECTRUM_DOUBT = 1.6
MOST_FIXED_PATTERN = 0.2
LITTLE_NOISE = 0.006  # Of the pictures' range.
LEAST_WHITENESS = 0.8
MOST_STRUCTURE = 0.3
RESIDUAL_TOLERANCE = 2.0
LEAST_GAIN = 0.5  # dB
WORST_FIRST = (FAILED, DOUBTFUL, "good", "little noise")


def judge(channels: Sequence[Mapping[str, float]]) -> tuple[str, str]:
    """The worst channel speaks for the run."""
    verdicts = [(*_judge_channel(figures), number) for number, figures in enumerate(channels, 1)]
    word, reason, number = min(verdicts, key=lambda verdict: WORST_FIRST.index(verdict[0]))
    names_channel = len(channels) > 1 and word in WORST_FIRST[:2]
    return word, f"Channel {number}: {reason}" if names_channel else reason


def _judge_channel(figures: Mapping[str, float]) -> tuple[str, str]:
    again = "Train again with a lower wgan.noise_learning_rate, or with the gan2gan preset's defaults."
    if figures["generated_fixed_pattern"] > MOST_FIXED_PATTERN:
        return FAILED, f"The noise generator collapsed: it repeats one pattern. {again}"
    if not 1 / STD_TOLERANCE <= figures["generated_std_ratio"] <= STD_TOLERANCE:
        return FAILED, f"The generated noise is {figures['generated_std_ratio']:.2f} times the real. {again}"
    if figures["generated_spectrum_error"] > SPECTRUM_TOLERANCE:
        return FAILED, f"The generated noise has another spectrum than the real. {again}"
    if figures["noise_share_of_range"] < LITTLE_NOISE:
        return "little noise", "These images hold little noise, so there was little to remove."
    look = "Check the residual pictures in the report."
    if figures["residual_structure"] > MOST_STRUCTURE or figures["residual_power"] > RESIDUAL_TOLERANCE:
        return DOUBTFUL, f"More was removed than the noise model explains, which may be detail. {look}"
    if figures["residual_power"] < 1 / RESIDUAL_TOLERANCE:
        return DOUBTFUL, f"Less was removed than the noise model expects, so it may not fit these images. {look}"
    if figures["residual_whiteness"] < LEAST_WHITENESS or figures["generated_spectrum_error"] > SPECTRUM_DOUBT:
        return DOUBTFUL, f"The noise model's spectrum fits these images poorly. {look}"
    if figures["estimated_psnr_after"] < figures["estimated_psnr_before"] + LEAST_GAIN:
        return DOUBTFUL, "The denoiser removes next to nothing. Train longer, with a higher effort."
    return "good", "What was removed looks like the noise that was found."
