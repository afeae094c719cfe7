"""Did it work? The finished stages are tried on windows of the noisy images. No clean image is involved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from denoise_jax.checks.contrast import contrast_lost
from denoise_jax.checks.patches import spread_out
from denoise_jax.methods.assessment import DOUBTFUL, FAILED, Assessment, Reading
from denoise_jax.methods.stage import Results
from gan2gan_jax.assess import spike_in, verdict
from gan2gan_jax.assess.generator import Comparison, Draw, drawing
from gan2gan_jax.assess.residuals import Trial
from gan2gan_jax.noise.survey import Survey
from gan2gan_jax.noise.windows import Windows, denoise
from gan2gan_jax.stages.rounds import WGAN

TEACHER = "pretrained"  # The default's first stage, which only holds the model that it starts from.
MOST_WINDOWS = 48
LOOK = "Check the residual pictures in the report."

Figures = dict[str, Any]


@dataclass(frozen=True)
class Assessor:
    windows: Windows
    survey: Survey | None = None
    skipped: tuple[str, str] | None = None  # Without a survey nothing was trained: the verdict and reason for that.
    _comparisons: dict[int, Comparison] = field(default_factory=dict)

    def comparisons(self, results: Results) -> dict[int, Comparison]:
        """By channel. The report shows the samples that were judged."""
        if self.survey and (draw := self._draw(results)) and not self._comparisons:
            channels = np.unique(self.survey.channel).tolist()
            self._comparisons.update({channel: Comparison.of(self.survey, channel, draw) for channel in channels})
        return self._comparisons

    def _draw(self, results: Results) -> Draw | None:
        return drawing(self.survey.model, results[WGAN].extras["g1"]) if self.survey else None

    def assess(self, results: Results) -> Assessment:
        if self.skipped and not len(self.windows):
            return Assessment(*self.skipped, TEACHER, answer=verdict.ANSWERS[self.skipped[0]])
        draw, stages, channels = self._draw(results), [name for name in results if name != WGAN], self._channels()
        estimates, figures = {}, {}
        for channel, windows in channels.items():
            estimates[channel] = {name: denoise(results[name], windows) for name in stages}
            figures[channel] = self._figures(results, channel, windows, estimates[channel], draw)
        risks = {name: float(np.mean([own[name]["risk"] for own in figures.values()])) for name in stages if draw}
        word, reason, kept = self._judge(figures, risks)

        readings, by_channel = [], []
        for channel, windows in channels.items():
            spots = spike_in.measure(results[kept], windows, estimates[channel][kept], draw)
            suffix = f", channel {channel + 1}" if len(channels) > 1 else ""
            readings += _readings(figures[channel][kept], suffix) + spike_in.readings(spots, suffix)
            by_channel.append({**figures[channel][kept], **spots})
        means = {key: float(np.mean([own[key] for own in by_channel])) for key in figures[channel][kept]}
        details = {**means, "channels": by_channel, "risks": risks}
        return Assessment(word, reason, kept, readings, details, verdict.ANSWERS[word])

    def _channels(self) -> dict[int, Windows]:
        channels, of_window = np.unique(self.windows.channel).tolist(), self.windows.channel
        most = -(-MOST_WINDOWS // len(channels))
        return {channel: self.windows[spread_out(np.flatnonzero(of_window == channel), most)] for channel in channels}

    def _figures(
        self, results: Results, channel: int, windows: Windows, estimates: dict[str, np.ndarray], draw: Draw | None
    ) -> dict[str, Figures]:
        """One channel's, by stage."""
        figures = {
            name: {"contrast_lost": contrast_lost(windows.noisy, estimate, windows.usable_patches)}
            for name, estimate in estimates.items()
        }
        if draw:
            trial = Trial.of(windows, [*estimates.values()][-1], draw)
            of_generator = self.comparisons(results)[channel].figures()
            for name, estimate in estimates.items():
                figures[name] |= trial.figures(results[name], estimate) | of_generator
        return figures

    def _judge(self, figures: dict[int, dict[str, Figures]], risks: dict[str, float]) -> tuple[str, str, str]:
        """The verdict, its reason and the stage to keep. A fault in any channel counts."""

        def fault(check: Callable[..., str], *stages: str) -> str:
            found = ((channel, check(*(own[name] for name in stages))) for channel, own in figures.items())
            channel, text = next(((channel, text) for channel, text in found if text), (0, ""))
            return f"Channel {channel + 1}: {text}" if text and len(figures) > 1 else text

        if self.skipped:
            (word, reason), kept = self.skipped, TEACHER
        else:
            kept = verdict.choose_round({name: risk for name, risk in risks.items() if name != TEACHER})
            word, reason = verdict.GOOD, "The generated noise is like the real, and the residual holds little picture."
            broken, unfit = fault(verdict.generator_fault, kept), fault(verdict.misfit, kept)
            if TEACHER in risks:
                if why := broken or unfit or fault(verdict.harm, kept, TEACHER):
                    word, reason, kept = (
                        verdict.PRETRAINED,
                        f"{why} The model that the run started from is kept.",
                        TEACHER,
                    )
            elif broken:
                return FAILED, f"{broken} Lower wgan.noise_learning_rate, or use the gan2gan preset.", kept
            elif unfit:
                return DOUBTFUL, f"{unfit} {LOOK}", kept
        if word != verdict.LITTLE_NOISE and (erased := fault(verdict.erasure, kept)):
            return DOUBTFUL, f"{erased} {LOOK}", kept
        return word, reason, kept


def _readings(figures: Figures, suffix: str) -> list[Reading]:
    note = "Of the strongest detail, at 1.5 to 8 pixels"
    readings = [Reading(f"Contrast lost{suffix}", f"about {max(0, figures['contrast_lost']):.0%}", note)]
    if "residual_power" in figures:
        note = "1 is what the noise model predicts"
        readings.append(Reading(f"Residual's power{suffix}", f"{figures['residual_power']:.2f}", note))
    return readings
