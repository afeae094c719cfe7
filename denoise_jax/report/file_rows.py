"""A row of the report for each file. Those that need a look come first, and then those that are unlike the rest."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from denoise_jax.checks.contrast import MOST_CONTRAST_LOST
from denoise_jax.images.scaling import is_unlike
from denoise_jax.inference.ledger import Entry, Measure

FEWEST_PEERS = 4
# A file is unusual if it is so many robust standard deviations from the others, and differs by at least that factor.
ODD_DEVIATIONS, ODD_FACTOR = 3.5, 1.5
COMPARED = {"removed": "noise", "signal": "contrast"}
LITTLE_REMOVED = 0.03  # Of the result's contrast.


@dataclass
class Row:
    name: str
    entry: Entry
    measures: list[Measure]  # For each channel, of its most typical plane that was measured.
    concerns: list[str] = field(default_factory=list)  # Reasons to doubt the result.
    oddities: list[str] = field(default_factory=list)
    oddness: float = 0.0

    @property
    def is_unchanged(self) -> bool:
        return all(own.removed < LITTLE_REMOVED * own.signal for own in self.measures)

    @property
    def remarks(self) -> list[str]:
        others = [_sentence(own) for own in self.entry.remarks if not is_unlike(own)]
        return [*self.oddities, *["Next to nothing was removed."] * bool(self.measures and self.is_unchanged), *others]

    def cell(self, figure: str, layout: str) -> str:
        """A line for each channel."""
        values = (getattr(own, figure) for own in self.measures)
        return "\n".join("-" if math.isnan(value) else format(value, layout) for value in values)


def file_rows(entries: Iterable[Entry], root: Path) -> list[Row]:
    rows = [_row(entry, root) for entry in entries]
    peers = defaultdict(list)
    for row in rows:
        for own in row.measures:
            peers[own.plane.channel, own.plane.colours, own.plane.dtype].append((row, own))
    for alike in peers.values():
        if len(alike) >= FEWEST_PEERS:
            _compare(alike)
    return sorted(rows, key=lambda row: (not row.entry.error, not row.concerns, not row.oddities, -row.oddness))


def _sentence(remark: str) -> str:
    return remark[0].upper() + remark[1:]


def _in_channel(own: Measure) -> str:
    return f" in channel {own.plane.channel.number + 1}" if own.plane.channel.total > 1 else ""


def _row(entry: Entry, root: Path) -> Row:
    by_loss = (
        sorted(own, key=lambda one: np.nan_to_num(one.contrast_lost)) for _, own in sorted(entry.measures.items())
    )
    row = Row(str(entry.path.relative_to(root)), entry, [own[len(own) // 2] for own in by_loss])
    row.concerns += [entry.error] if entry.error else [_sentence(own) for own in entry.remarks if is_unlike(own)]
    for own in row.measures:
        if own.contrast_lost > MOST_CONTRAST_LOST:
            row.concerns.append(f"Up to {own.contrast_lost:.0%} of the contrast{_in_channel(own)} went with the noise.")
    return row


def _compare(alike: Sequence[tuple[Row, Measure]]) -> None:
    for figure, word in COMPARED.items():
        values = np.array([getattr(own, figure) for _, own in alike])
        if not (usual := np.median(values)):
            continue
        distances = np.abs(np.log(np.maximum(values / usual, 1e-6)))
        limit = max(ODD_DEVIATIONS * 1.48 * np.median(distances), math.log(ODD_FACTOR))
        for (row, own), value, distance in zip(alike, values, distances, strict=True):
            row.oddness = max(row.oddness, distance / limit)
            if distance > limit:
                row.oddities.append(f"It has {value / usual:.2g} times the others' {word}{_in_channel(own)}.")
