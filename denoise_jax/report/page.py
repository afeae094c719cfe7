"""One self-contained page: results, the method's own sections, training curves and the config."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from denoise_jax.atomic import write_text
from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import Export
from denoise_jax.methods.plan import Section
from denoise_jax.report.drawing import new_figure, show
from denoise_jax.report.preview import preview
from denoise_jax.report.side_view import side_view
from denoise_jax.store.display import Overview
from denoise_jax.store.runs import Run

SHOWN_EXAMPLES = 4
CURVE_COLUMNS = 4


def write_report(run: Run, export: Export, data: Dataset | None, method_sections: Sequence[Section]) -> None:
    curves = _curves(run.metrics())
    environment = jinja2.Environment(loader=jinja2.PackageLoader("denoise_jax.report", "."), autoescape=True)
    environment.filters["png"] = _as_base64_png
    name, summary = run.path.resolve().name, run.summary()
    page = environment.get_template("page.html").render(
        name=name,
        overview=Overview.of(name, summary),
        config=summary["config"],
        sections=[*(_results(export, data) if data else ()), *method_sections, curves],
    )
    write_text(run.report, page)


def _as_base64_png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return base64.b64encode(buffer.getvalue()).decode("ascii")


def _results(export: Export, data: Dataset) -> list[Section]:
    sections = []
    for loaded in data.showcase(SHOWN_EXAMPLES):
        figure, (row,) = new_figure(1, 3, aspect=1.07)
        for axes, (title, panel) in zip(row, preview(export, data, loaded).items(), strict=True):
            show(axes, panel, 0, 1, title)
        caption = "The middle of the image. The residual is what was removed: it should show noise, not outlines."
        channel = f", channel {loaded.conversion.index + 1}" if len(data.scaling.channels) > 1 else ""
        sections.append(Section(Path(loaded.name).name + channel, caption, figure))
    return [*sections, *side_view(export, data)]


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
