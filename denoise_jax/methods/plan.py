"""What a method hands to training and to the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.assessment import Assessment, Reading
from denoise_jax.methods.stage import Results, Stage

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """A part of the report."""

    title: str
    caption: str
    figure: "Figure"


@dataclass(frozen=True)
class Plan:
    """A method's stages for one config and its data. The run's model is the last stage's, or the one `assess` keeps."""

    stages: Sequence[Stage[Any, Any]]
    # What the stages learn from. It gives the run's fingerprint, and the first one the previews. A method that
    # generates its images has none.
    datasets: Sequence[Dataset] = ()
    # What was measured before training: further keys of run.json, on which all hosts must agree, and lines for people.
    findings: Mapping[str, Any] = field(default_factory=dict)
    readings: Sequence[Reading] = ()
    sections: Callable[[Results], Sequence[Section]] = lambda results: ()
    assess: Callable[[Results], Assessment] | None = None
    fingerprint: str = ""  # Of what the stages learn from outside `datasets`.

    @property
    def previewed(self) -> Dataset | None:
        return self.datasets[0] if self.datasets else None
