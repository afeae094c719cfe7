"""Runs side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from denoise_jax.store.runs import Run


def compare(runs: Sequence[Run]) -> str:
    """A column for each. Of the settings, only those that differ are shown."""
    summaries = [run.summary() for run in runs]
    configs = [summary["config"] for summary in summaries]
    differing = [
        key
        for key in dict.fromkeys(key for config in configs for key in config)
        if len({str(config[key]) for config in configs if key in config}) > 1
    ]
    columns = [
        {"": run.name, **{key: own["config"].get(key, "") for key in differing}, **_outcome(own)}
        for run, own in zip(runs, summaries, strict=True)
    ]
    labels = list(dict.fromkeys(label for column in columns for label in column))
    cells = [labels, *([str(column.get(label, "")) for label in labels] for column in columns)]
    padded = ([cell.ljust(max(map(len, column))) for cell in column] for column in cells)
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))


def _outcome(summary: Mapping[str, Any]) -> dict[str, Any]:
    rows = {"devices": summary["devices"], "state": "finished" if summary["finished"] else "not finished"}
    rows |= {key: summary["assessment"][key] for key in ("verdict", "kept_stage") if summary["assessment"]}
    for stage in summary["stages"]:
        own = {"step": f"{stage['step']} of {stage['steps']}", "seconds": round(stage["seconds"])}
        own |= {name: f"{value:.5g}" for name, value in stage["metrics"].items()}
        rows |= (
            {f"{stage['name']}: {name}": value for name, value in own.items()}
            if stage["steps"] or stage["metrics"]
            else {}
        )
    return rows
