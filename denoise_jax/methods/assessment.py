"""What a method tells the user about a run. Shared code shows it, and knows none of the method's keys."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

# The two verdicts that shared code acts on. Any other word is the method's own, and counts as a success.
FAILED = "failed"  # Nothing is denoised.
DOUBTFUL = "doubtful"  # Python logs a warning.
# The topics that a report opens with. It measures them itself unless the method has readings on them.
NOISE, SPOTS = "noise", "spots"


@dataclass(frozen=True)
class Reading:
    """One measured figure, ready to be shown."""

    label: str
    value: str
    note: str = ""  # How to read the value.
    topic: str = ""

    def __str__(self) -> str:
        return f"{self.label}: {self.value}"


@dataclass(frozen=True)
class Assessment:
    """A method's judgement of its finished stages."""

    verdict: str
    reason: str
    kept_stage: str  # Whose model is the run's.
    readings: Sequence[Reading] = ()
    details: Mapping[str, Any] = field(default_factory=dict)  # For scripts: further keys of `run.assessment()`.
    answer: str = ""  # The verdict in plain words.

    @property
    def is_alarming(self) -> bool:
        return self.verdict in (FAILED, DOUBTFUL)

    def __str__(self) -> str:
        lines = (f"Verdict: {self.verdict}. {self.reason}", f"Stage kept: {self.kept_stage}", *map(str, self.readings))
        return "\n  ".join(lines)

    def to_json(self) -> dict[str, Any]:
        own = asdict(self)
        details = own.pop("details")
        return own | details

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Assessment":
        details = dict(stored)
        verdict, reason, kept_stage, readings = (
            details.pop(key) for key in ("verdict", "reason", "kept_stage", "readings")
        )
        answer = details.pop("answer", "")
        return cls(verdict, reason, kept_stage, [Reading(**reading) for reading in readings], details, answer)
