"""A run at a glance, as `inspect`, a notebook and the report show it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from denoise_jax.methods.assessment import Assessment, Reading


@dataclass(frozen=True)
class Overview:
    headline: str
    stages: Sequence[Mapping[str, str]]  # The rows of a table.
    findings: Sequence[Reading]
    assessment: Assessment | None

    @classmethod
    def of(cls, name: str, summary: Mapping[str, Any]) -> "Overview":
        """From `Run.summary()`."""
        state = "finished" if summary["finished"] else "not finished"
        planes = f", from {summary['pictures']} plane(s)" if summary["pictures"] else ""
        stages = [
            {
                "stage": stage["name"],
                "step": f"{stage['step']} of {stage['steps']}",
                "seconds": f"{stage['seconds']:.0f}",
                "parameters": f"{stage['parameters']:,}" if stage["finished"] else "",
                "checksum": stage.get("checksum", "")[:12],
                "metrics": ", ".join(f"{metric} {value:.5g}" for metric, value in stage["metrics"].items()),
            }
            for stage in summary["stages"]
        ]
        return cls(
            f"{name}: {summary['method']} of version {summary['version']}, {state}, on {summary['devices']}{planes}",
            stages,
            [Reading(**reading) for reading in summary["readings"]],
            Assessment.from_json(summary["assessment"]) if summary["assessment"] else None,
        )

    def __str__(self) -> str:
        lines = [self.headline]
        for stage in self.stages:
            size = f", {stage['parameters']} parameters, checksum {stage['checksum']}" if stage["parameters"] else ""
            lines.append(f"  {stage['stage']}: step {stage['step']}, {stage['seconds']} s{size}")
            if stage["metrics"]:
                lines.append(f"    {stage['metrics']}")
        return "\n".join([*lines, *map(str, self.findings), *([str(self.assessment)] if self.assessment else [])])

    def html(self) -> str:
        page = ""
        if own := self.assessment:
            readings = [Reading("Stage kept", own.kept_stage), *own.readings]
            page += html_table(f"Verdict: {own.verdict}. {own.reason}", _rows(readings), has_header=False)
        if self.findings:
            page += html_table("Found before training", _rows(self.findings), has_header=False)
        return page + html_table(self.headline, self.stages)


def _rows(readings: Sequence[Reading]) -> list[dict[str, str]]:
    return [{"label": own.label, "value": own.value, "note": own.note} for own in readings]


def html_table(caption: str, rows: Sequence[Mapping[str, Any]], has_header: bool = True) -> str:
    """The header is the first row's keys."""

    def line(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(_text(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = [line("th", rows[0]) if has_header else "", *(line("td", row.values()) for row in rows)]
    return f"<p><b>{escape(caption)}</b></p><table>{''.join(lines)}</table>"


def _text(cell: Any) -> str:
    return f"{cell:.4g}" if isinstance(cell, float) else str(cell)
