"""Reading what earlier versions stored. Models, runs and checkpoints each have a format number of their own.

A migration takes one format to the next, in memory. It describes a format that no longer changes, so it alone may
spell out a method's keys.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from denoise_jax.errors import UserError

Document = dict[str, Any]
Migration = Callable[[Document], Document]


def _model_from_1(model: Document) -> Document:
    """Format 2 names the kind of scaling, and says how to rebuild the networks among the extras."""
    arrays, settings = model["arrays"], dict[str, Any]()
    if model["method"] == "gan2gan":
        settings["networks"] = "fast" if model["network"] == "unet" else "paper"
    elif biases := [arrays[name] for name in arrays if re.fullmatch(r"extras/degradation/db_\d+/Conv_0/bias", name)]:
        settings["degradation"] = {"width": len(biases[0]), "blocks": len(biases)}
    return {**model, "scaling": {"kind": "learned", **model["scaling"]}, "settings": settings}


def _run_from_1(record: Document) -> Document:
    """Format 2 records the method's recipe, and its findings as lines to show."""
    readings = [
        _reading(f"Noise in channel {number}", ", ".join(f"{name} {value:.5g}" for name, value in noise.items()))
        for number, noise in enumerate(record.get("noise_model", ()), 1)
    ]
    return {**record, "version": "0.1.0", "recipe": 1, "readings": readings}


def _assessment_from_1(assessment: Document) -> Document:
    """Format 2 holds the lines to show."""
    psnr = "{estimated_psnr_before:.1f} dB before, {estimated_psnr_after:.1f} dB after".format_map(assessment)
    readings = [
        _reading("Estimated PSNR, without references", psnr),
        _reading("Residual's power", f"{assessment['residual_power']:.2f}"),
        _reading("Residual's whiteness", f"{assessment['residual_whiteness']:.2f}"),
        _reading("Structure in the residual", f"{assessment['residual_structure']:.1%}"),
    ]
    return {**assessment, "readings": readings}


def _reading(label: str, value: str) -> Document:
    return {"label": label, "value": value, "note": ""}


def _checkpoint_from_1(checkpoint: Document) -> Document:
    """Format 2's states are dataclasses. An array's name is its path in the state, joined by dashes."""
    renames = (
        (r"^(generators|critics)-", r"\1-params-"),
        (r"^(generator|critic)_optimizer-", r"\1s-opt_state-"),
        (r"^statistics-(?=g\d-)", "generators-batch_stats-"),
        (r"^statistics-(?=f\d-)", "critics-batch_stats-"),
        (r"^statistics-", "batch_stats-"),
        (r"^optimizer-", "opt_state-"),
        (r"^frozen-", ""),
        (r"^tables-", "noise-"),
    )
    arrays = checkpoint["arrays"]
    for pattern, replacement in renames:
        arrays = {re.sub(pattern, replacement, name): array for name, array in arrays.items()}
    return {**checkpoint, "arrays": arrays}


class Versions:
    """The formats of one kind of document, from 1 on. Adding a migration makes a new current format."""

    def __init__(self, *migrations: Migration) -> None:
        self._migrations: Sequence[Migration] = migrations
        self.current = len(migrations) + 1

    def check(self, number: object, path: Path) -> None:
        if number not in range(1, self.current + 1):
            raise UserError(f"{path} has format {number}, and this denoise-jax reads 1 to {self.current}. Upgrade it.")

    def upgrade(self, document: Document, path: Path) -> Document:
        self.check(document.get("format"), path)
        for migrate in self._migrations[document["format"] - 1 :]:
            document = migrate(document)
        return {**document, "format": self.current}


MODEL = Versions(_model_from_1)
RUN = Versions(_run_from_1)
ASSESSMENT = Versions(_assessment_from_1)
CHECKPOINT = Versions(_checkpoint_from_1)
