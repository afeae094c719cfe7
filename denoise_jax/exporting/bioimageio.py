"""A bioimage.io package, in format 0.5: the graph, its description, and the image that it was checked on."""

import copy
import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from denoise_jax.exporting.checking import Check
from denoise_jax.exporting.function import Exported
from denoise_jax.exporting.translation import INPUT, OPSET, OUTPUT
from denoise_jax.images.formats import png
from denoise_jax.report.methods_text import REFERENCES
from denoise_jax.report.shading import display_range, shades

FORMAT_VERSION = "0.5.3"
GAN2GAN_DOI = "10.48550/arXiv.1905.10488"
SMALLEST_SIDE = 64  # The format asks for room beside the halo. The graph itself takes any size.


def write_package(destination: Path, graph: bytes, exported: Exported, check: Check, text: str) -> None:
    """`text` describes the model and its graph."""
    files = {
        "model.onnx": graph,
        "test_input.npy": _as_npy(check.noisy),
        "test_output.npy": _as_npy(check.denoised),
        "cover.png": _cover(check),
        "README.md": f"# denoise-jax\n\n{text}\n\n# Validation\n\n{check}\n".encode(),
    }

    def file(name: str) -> dict[str, str]:
        return {"source": name, "sha256": hashlib.sha256(files[name]).hexdigest()}

    inputs, outputs = _axes(exported, check.noisy.shape[1])
    description = {
        "type": "model",
        "format_version": FORMAT_VERSION,
        "name": f"denoise-jax {exported.model.checksum[:12]}",
        "description": "Removes noise. It takes and gives raw intensities.",
        "authors": [{"name": "denoise-jax"}],
        "license": "Apache-2.0",
        "cite": [{"text": REFERENCES[0], "doi": GAN2GAN_DOI}],
        "tags": ["denoising", "3d" if exported.reach else "2d"],
        "documentation": "README.md",
        "covers": ["cover.png"],
        "inputs": [{"id": INPUT, "axes": inputs, "test_tensor": file("test_input.npy"), "data": {"type": "float32"}}],
        "outputs": [
            {"id": OUTPUT, "axes": outputs, "test_tensor": file("test_output.npy"), "data": {"type": "float32"}}
        ],
        "weights": {"onnx": {**file("model.onnx"), "opset_version": OPSET}},
    }
    with zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as package:
        for name, content in {"rdf.yaml": yaml.safe_dump(description, sort_keys=False).encode(), **files}.items():
            package.writestr(name, content)


def _axes(exported: Exported, channels: int) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    names = (
        ["red", "green", "blue"]
        if exported.model.scaling.colours == 3
        else [f"channel{at + 1}" for at in range(channels)]
    )
    inputs: list[dict[str, Any]] = [{"type": "batch"}, {"type": "channel", "channel_names": names}]
    outputs = copy.deepcopy(inputs)  # YAML would write shared ones as references.
    sides = {axis: (SMALLEST_SIDE, min(exported.model.export.tiles.halo, SMALLEST_SIDE // 4)) for axis in "yx"}
    # Depth is a side even where it is time, which the viewers take as a stack of slices.
    depth = {"z": (1, 0)} if exported.reach else {}
    for axis, (least, halo) in (depth | sides).items():
        inputs.append({"type": "space", "id": axis, "size": {"min": least, "step": 1}})
        outputs.append(
            {"type": "space", "id": axis, "size": {"tensor_id": INPUT, "axis_id": axis}}
            | ({"halo": halo} if halo else {})
        )
    return inputs, outputs


def _as_npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def _cover(check: Check) -> bytes:
    """Before and after, side by side."""
    height, width = check.noisy.shape[-2:]
    halves = np.hstack([own.reshape(-1, height, width)[0, :, :height] for own in (check.noisy, check.denoised)])
    return png.encode(np.rint(255 * shades(halves[..., None], *display_range(halves))).astype(np.uint8))
