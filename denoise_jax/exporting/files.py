"""Exporting a model to a file."""

from pathlib import Path

import jax
import onnx

from denoise_jax.atomic import atomic_path
from denoise_jax.config import CHOOSE
from denoise_jax.errors import UserError
from denoise_jax.exporting.bioimageio import write_package
from denoise_jax.exporting.checking import check
from denoise_jax.exporting.function import Exported
from denoise_jax.exporting.primitives import Unsupported
from denoise_jax.exporting.translation import translate
from denoise_jax.images.stacks import Reach
from denoise_jax.inference.destination import refuse_existing
from denoise_jax.inference.model import Model
from denoise_jax.installation import version
from denoise_jax.methods.export import StoredModel
from denoise_jax.nn.tiling import UNIT
from denoise_jax.report.methods_text import how_it_was_made
from denoise_jax.store import models
from denoise_jax.store.lookup import find_models

LEFT_OUT = "Every pixel counts as picture: hot pixels, borders, burnt-in text and missing values get no special care."


def export(
    name: str, destination: Path, stage: str | None, rgb: bool, context: int | None, along: str | None, overwrite: bool
) -> str:
    """Returns a line on the graph. `context` and `along` replace those that the model learned with."""
    if destination.suffix.lower() not in (".onnx", ".zip") or destination.is_dir():
        raise UserError(f"Cannot export to {destination}. Name a FILE.onnx, or a FILE.zip for a bioimage.io package.")
    refuse_existing([destination], overwrite)
    stored = [models.load(folder) for folder in find_models(name, stage)]
    if not (model := next((own for own in stored if own.scaling.colours == 3 or not rgb), None)):
        raise UserError(f"{name} is a model for grey images. Leave --rgb out.")
    exported = Exported(model, _reach(model, context, along))
    shape = ["batch", exported.channels or "channel", *["depth"] * bool(exported.reach), "height", "width"]
    layout = f"It takes and gives raw intensities as float32, {' x '.join(map(str, shape))}."
    try:
        graph = _translated(exported, shape)
    except Unsupported as error:
        raise UserError(
            f"This {model.method} model cannot be exported: it needs {error}, which our ONNX graphs lack. "
            "Apply it with denoise-jax itself."
        ) from error
    graph.doc_string = f"{layout} {LEFT_OUT} {how_it_was_made(model)}"
    for key, value in {"version": version(), "checksum": model.checksum}.items():
        graph.metadata_props.add(key=f"denoise-jax {key}", value=value)
    serialised = graph.SerializeToString()
    checked = check(serialised, exported)
    with atomic_path(destination) as partial:
        if destination.suffix.lower() == ".zip":
            text = f"{graph.doc_string}\n\nExported by version {version()} from the model {model.checksum}."
            write_package(partial, serialised, exported, checked, text)
        else:
            partial.write_bytes(serialised)
    return f"{layout} {checked}"


def _translated(exported: Exported, shape: list[int | str]) -> onnx.ModelProto:
    if exported.model.export.tiles.size % UNIT:
        raise Unsupported(f"tiles that are no multiple of {UNIT} pixels")
    try:
        return translate(exported, shape)
    except (TypeError, jax.errors.InconclusiveDimensionOperation) as error:
        # At one size, an operation that is missing gets named.
        translate(exported, [own if isinstance(own, int) else 1 for own in shape])
        raise Unsupported("a fixed image size") from error


def _reach(model: StoredModel, context: int | None, along: str | None) -> Reach:
    """A graph cannot choose for each stack. It has a depth axis if the model learned from stacks, or is given one."""
    axis, planes = model.export.settings.get("learned_reach", ("Z", 0))
    Model(model, context=context)  # Refuses a context that it cannot take.
    planes = planes if context in (None, CHOOSE) else context
    if along and not planes:
        raise UserError("--sequence says what a depth axis is, and this graph has none. Add --config.context=3.")
    return Reach((along or axis).upper(), (planes,))
