"""One self-contained page. It opens with what a biologist needs, and keeps the details for the end."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from denoise_jax.atomic import write_text
from denoise_jax.installation import version
from denoise_jax.methods.assessment import NOISE, SPOTS, Reading
from denoise_jax.methods.plan import Section
from denoise_jax.report.methods_text import REFERENCES
from denoise_jax.report.pictures import Picture, as_png, data_address


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    answer: str  # To "Did it work?"
    reason: str
    is_alarming: bool
    readings: Sequence[Reading]  # Those with a topic are shown.
    uses_context: bool
    removes_hot_pixels: bool
    pictures: Sequence[Picture]
    methods: str
    provenance: Mapping[str, str]
    files: Sequence[Any] = ()  # `file_rows.Row`s.
    sections: Sequence[Section] = ()
    overview: str = ""  # HTML.
    settings: Mapping[str, Any] = field(default_factory=dict)

    def write(self, destination: Path) -> None:
        loader = jinja2.PackageLoader("denoise_jax.report", ".")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters.update(figure=_figure_as_png, png=as_png, number=_number)
        noise, spots = ([own for own in self.readings if own.topic == topic] for topic in (NOISE, SPOTS))
        template = environment.get_template("page.html")
        write_text(
            destination, template.render(vars(self), noise=noise, spots=spots, references=REFERENCES, version=version())
        )


def _number(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _figure_as_png(figure: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return data_address(buffer.getvalue())
