"""The report on applying a model to files."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denoise_jax.checks.patches import spread_out
from denoise_jax.errors import UserError
from denoise_jax.images.image import Plane
from denoise_jax.images.stacks import is_stack
from denoise_jax.inference.folders import FolderJob
from denoise_jax.inference.trials import Trial
from denoise_jax.nn.networks import removes_hot_pixels
from denoise_jax.report.file_rows import Row, file_rows
from denoise_jax.report.findings import findings
from denoise_jax.report.methods_text import methods_text, use_of_context
from denoise_jax.report.page import Page
from denoise_jax.report.pictures import Picture
from denoise_jax.store.runs import Run

UNUSUAL_SHOWN, USUAL_SHOWN = 2, 3
GENERATOR = b'<meta name="generator" content="denoise-jax'


def check_destination(path: Path, overwrite: bool) -> None:
    """An earlier report is replaced without asking, and anything else is not."""
    if path.is_dir() or (path.parent.is_dir() and not os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write the report {path}. Choose another OUTPUT, or pass --noreport.")
    if path.is_file() and not overwrite:
        with path.open("rb") as file:
            if GENERATOR not in file.read(1024):
                raise UserError(f"{path} is in the way of the report. Move it, or pass --overwrite or --noreport.")


def write_report(job: FolderJob, destination: Path) -> str:
    """Returns its answer to whether it worked."""
    assert job.denoiser
    rows, source = file_rows(job.entries(), job.root), job.denoiser
    unusual = [row for row in rows if row.measures and (row.concerns or row.oddities)][:UNUSUAL_SHOWN]
    usual = [row for row in rows if row.measures and not (row.concerns or row.oddities)] or rows
    samples = _samples(sorted(usual, key=lambda row: row.name))
    shown = {row.measures[0].plane.key: (row, row.measures[0].plane) for row in unusual} | samples
    trials: dict[object, Trial] = {key: source.trial(plane) for key, (_, plane) in shown.items()}

    models = source.used or list(source.by_colours.values())
    reaches = [reach for image, reach in source.reaches.items() if is_stack(image)]
    hot_pixels = sum(row.entry.hot_pixels for row in rows)
    uses = [*use_of_context(list(map(str, reaches))), *["Isolated hot pixels were replaced first."] * bool(hot_pixels)]
    provenance = {"Input": str(job.location), "Model's checksum": " and ".join(own.checksum for own in models)}
    answer, reason = _judge(rows)
    is_alarming = any(row.concerns for row in rows)
    if (found := Run.holding(models[0].folder)) and (judged := found[0].read_assessment()):
        provenance |= {"Model's run": str(found[0].path), "Its verdict": f"{judged.verdict}. {judged.reason}"}
        if judged.is_alarming and judged.kept_stage == found[1]:
            reason += f" The model's own training ended {judged.verdict}: {judged.reason}"
            answer, is_alarming = answer if is_alarming else "Look before you use the results.", True
    Page(
        title=destination.name.removesuffix("_report.html"),
        answer=answer,
        reason=reason,
        is_alarming=is_alarming,
        readings=findings([trials[key] for key in samples]),
        uses_context=any(reaches),
        removes_hot_pixels=removes_hot_pixels(models[0].export.network),
        pictures=[Picture.of(trials[key], row.name) for key, (row, _) in shown.items()],
        methods=methods_text(models, uses),
        provenance=provenance,
        files=rows,
    ).write(destination)
    return answer


def _samples(rows: Sequence[Row]) -> dict[object, tuple[Row, Plane]]:
    """Planes from across the files, with at least one of each channel."""
    channels = defaultdict(list)
    for row in rows:
        for own in row.measures:
            channels[own.plane.channel].append((row, own.plane))
    count = max(1, USUAL_SHOWN // max(1, len(channels)))
    chosen = (own[at] for own in channels.values() for at in spread_out(np.arange(len(own)), count))
    return {plane.key: (row, plane) for row, plane in chosen}


def _judge(rows: Sequence[Row]) -> tuple[str, str]:
    doubted, odd = sum(bool(row.concerns) for row in rows), sum(bool(row.oddities) for row in rows)
    measured = [row for row in rows if row.measures]
    unlike = f" {odd} file(s) differ from the rest, and head the table." if odd else ""
    if doubted:
        return (
            f"Look at {doubted} of the {len(rows)} file(s) before you use them.",
            "They head the table, with the reason.",
        )
    if all(row.is_unchanged for row in measured):
        return "Next to nothing was removed.", "The images hold little noise, or none that this model knows." + unlike
    small = sum(all(np.isnan(own.contrast_lost) for own in row.measures) for row in measured)
    if small == len(measured):
        return "The images are too small to check.", "Look for edges and lines in what was removed." + unlike
    unchecked = f" {small} file(s) are too small to check." if small else ""
    return (
        "No sign of harm was found.",
        f"In the planes checked, what was removed holds little picture.{unchecked}{unlike}",
    )
