"""From the assessment's figures to a word and a sentence."""

from collections.abc import Mapping

from denoise_jax.checks.contrast import MOST_CONTRAST_LOST
from denoise_jax.methods.assessment import DOUBTFUL, FAILED

GOOD, PRETRAINED, LITTLE_NOISE = "good", "pretrained", "little noise"
WORST_FIRST = (FAILED, DOUBTFUL, PRETRAINED, GOOD, LITTLE_NOISE)
ANSWERS = {  # To the report's question, whether it worked.
    GOOD: "Yes, as far as can be told without clean images.",
    PRETRAINED: "The images are denoised, but nothing was learned from them.",
    LITTLE_NOISE: "There was little to do.",
    DOUBTFUL: "It is doubtful. Look before you use the results.",
    FAILED: "No, and no results were written.",
}

STD_TOLERANCE = 1.3
SPECTRUM_TOLERANCE = 3.0
MOST_FIXED_PATTERN = 0.2
RESIDUAL_TOLERANCE = 2.0
# In noise variances. Risks are estimated to about half of this, so a smaller lead decides nothing.
CLEAR_LEAD = 0.02
MOST_FURTHER_CONTRAST_LOST = 0.03  # Than the teacher loses.

Figures = Mapping[str, float]


def choose_round(risks: Figures) -> str:
    """The last, unless an earlier one is clearly better."""
    return [name for name, risk in risks.items() if risk <= min(risks.values()) + CLEAR_LEAD][-1]


def generator_fault(figures: Figures) -> str:
    """Empty if there is none, here and below."""
    if figures["generated_fixed_pattern"] > MOST_FIXED_PATTERN:
        return "The noise generator collapsed: it repeats one pattern."
    if not 1 / STD_TOLERANCE <= figures["generated_std_ratio"] <= STD_TOLERANCE:
        return f"The generated noise is {figures['generated_std_ratio']:.2f} times the real."
    if figures["generated_spectrum_error"] > SPECTRUM_TOLERANCE:
        return "The generated noise has another spectrum than the real."
    return ""


def misfit(figures: Figures) -> str:
    if not 1 / RESIDUAL_TOLERANCE <= figures["residual_power"] <= RESIDUAL_TOLERANCE:
        return f"The denoiser removed {figures['residual_power']:.2f} times the power that the noise model predicts."
    return ""


def harm(adapted: Figures, teacher: Figures) -> str:
    if (further := adapted["contrast_lost"] - teacher["contrast_lost"]) > MOST_FURTHER_CONTRAST_LOST:
        return f"Adapting removed a further {further:.0%} of the picture's contrast."
    if adapted["risk"] > teacher["risk"] + CLEAR_LEAD:
        return "Adapting raised the estimated error."
    return ""


def erasure(figures: Figures) -> str:
    if figures["contrast_lost"] > MOST_CONTRAST_LOST:
        return f"Up to {figures['contrast_lost']:.0%} of the contrast of the strongest detail went with the noise."
    return ""
