"""A run's report: its verdict and pictures, the method's own sections, training curves and settings."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from denoise_jax.feed.dataset import Dataset
from denoise_jax.images.stacks import is_stack
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.method import Training
from denoise_jax.methods.plan import Section
from denoise_jax.nn.networks import removes_hot_pixels
from denoise_jax.registry import METHODS
from denoise_jax.report.drawing import new_figure
from denoise_jax.report.findings import findings
from denoise_jax.report.methods_text import methods_text, use_of_context
from denoise_jax.report.page import Page
from denoise_jax.report.pictures import Picture
from denoise_jax.report.preview import preview
from denoise_jax.report.side_view import side_view
from denoise_jax.store.display import Overview
from denoise_jax.store.runs import Run

SHOWN_EXAMPLES = 4
CURVE_COLUMNS = 4
UNJUDGED = "This method gives no verdict. Look for outlines in what was removed, or score it with denoise-jax evaluate."


def write_report(run: Run, model: StoredModel, data: Dataset | None, method_sections: Sequence[Section]) -> None:
    name, summary, export = run.path.resolve().name, run.summary(), model.export
    overview = Overview.of(name, summary)
    trials = [preview(export, data, loaded) for loaded in data.showcase(SHOWN_EXAMPLES)] if data else []
    judged, reaches = overview.assessment, data.reaches if data else {}
    readings = [*overview.findings, *(judged.readings if judged else ())]
    curves = [_curves(run.metrics())] if run.metrics() else []
    Page(
        title=name,
        answer=(judged.answer or f"The verdict is {judged.verdict}.") if judged else "Training has finished.",
        reason=judged.reason if judged else UNJUDGED,
        is_alarming=bool(judged and judged.is_alarming),
        readings=[*readings, *findings(trials, skipped={own.topic for own in readings})],
        uses_context=any(reaches.values()),
        removes_hot_pixels=removes_hot_pixels(export.network),
        pictures=[Picture.of(trial) for trial in trials],
        methods=methods_text([model], use_of_context([str(own) for image, own in reaches.items() if is_stack(image)])),
        provenance={"Model's checksum": model.checksum, "Training data's fingerprint": summary["fingerprint"]},
        sections=[*(side_view(export, data) if data else ()), *method_sections, *curves],
        overview=overview.html(),
        settings=_settings(summary),
    ).write(run.report)


def _settings(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Those that had an effect."""
    training = Training.of(summary)
    config = training.config
    unused = [*METHODS[summary["method"]].unused_keys(training), *["data.noise."] * (not training.has_synthetic_noise)]
    unused += [] if config["data.validation"] else ["validations"]
    return {key: value for key, value in config.items() if value != "" and not key.startswith(tuple(unused))}


def _curves(rows: Sequence[dict[str, Any]]) -> Section:
    lines: dict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    for row in rows:
        for name in sorted(row.keys() - {"stage", "step", "seconds"}):
            lines[row["stage"], name].append((row["step"], row[name]))
    figure, grid = new_figure(max(1, -(-len(lines) // CURVE_COLUMNS)), CURVE_COLUMNS, aspect=0.7)
    for axes, ((stage, name), points) in zip(grid.flat, lines.items(), strict=False):
        axes.plot(*zip(*points, strict=True), marker=".", markersize=2)
        axes.set_title(f"{stage}: {name.replace('_', ' ')}", fontsize="medium")
        axes.set_xlabel("step")
    for axes in grid.flat[len(lines) :]:
        axes.set_axis_off()
    return Section("Training", "Each point is the mean since the one before.", figure)
