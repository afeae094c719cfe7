"""From a viewer's layer to an array with axes, and from a result back to layers."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from denoise_jax.errors import UserError
from denoise_jax.images.arrays import axes_named, own_axes
from denoise_jax.images.files import open_file

MOST_PREVIEWED = 1024  # Pixels a side, around the middle of the view.
PLACEMENT = ("scale", "rotate", "shear", "affine", "units", "axis_labels")
LOOK = ("colormap", "gamma", "blending", "opacity", "interpolation2d")
RESULT_OF = "denoise-jax"  # The key in a result's metadata.


@dataclass(frozen=True)
class Selection:
    """What is denoised: a layer, or a part of one that starts at `corner`."""

    layer: Image
    pixels: Any
    axes: str
    corner: tuple[int, ...]
    word: str  # For the new layers' names.


def data_of(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def known_axes(layer: Image) -> str | None:
    """None where a layer has axes besides rows and columns, and nothing says what they are."""
    data, colour = data_of(layer), "S" * layer.rgb
    labelled = axes_named(layer.axis_labels)
    candidates = [own_axes(data), labelled and labelled + colour, layer.metadata.get("axes"), _axes_in_file(layer)]
    stacked = [size > 1 for size in data.shape[: layer.ndim - 2]]
    for axes in candidates:
        if isinstance(axes, str) and len(axes) == data.ndim and not set(axes.upper()) & set("QI"):
            return axes.upper()
    return None if any(stacked) else "Q" * len(stacked) + "YX" + colour


def _axes_in_file(layer: Image) -> str | None:
    with suppress(UserError, OSError):
        if layer.source.path and Path(layer.source.path).exists():
            images = open_file(Path(layer.source.path)).images
            return next((own.axes for own in images if own.shape == data_of(layer).shape), None)
    return None


def whole(layer: Image, typed: str) -> Selection:
    """`typed` names the axes of the layer's sliders, where they are not known."""
    axes, typed = known_axes(layer), typed.strip().upper().removesuffix("S").removesuffix("YX")
    if not axes and (len(typed) != layer.ndim - 2 or set(typed) - set("TZCQ")):
        raise UserError(
            f"Say what this layer's {layer.ndim - 2} slider(s) are, with a letter for each: T for time, Z for depth, "
            "C for channels, Q for anything else."
        )
    return Selection(layer, data_of(layer), axes or typed + "YX" + "S" * layer.rgb, (0,) * layer.ndim, "denoised")


def plane_in_view(viewer: ViewerModel, layer: Image) -> Selection:
    """It keeps the layer's axes, so that its result lies on that plane alone."""
    shape, spare = data_of(layer).shape[: layer.ndim], viewer.dims.ndim - layer.ndim
    shown = sorted([axis - spare for axis in viewer.dims.order if axis >= spare][-2:])
    point = np.array(viewer.dims.point)
    point[list(viewer.dims.displayed)] = viewer.camera.center[-viewer.dims.ndisplay :]
    sides = np.array([min(size, MOST_PREVIEWED) if axis in shown else 1 for axis, size in enumerate(shape)])
    corner = np.clip(np.rint(layer.world_to_data(point)).astype(int) - sides // 2, 0, shape - sides)
    region = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))
    axes = "".join("YX"[shown.index(axis)] if axis in shown else "Q" for axis in range(layer.ndim))
    return Selection(layer, data_of(layer)[region], axes + "S" * layer.rgb, tuple(corner), "preview")


def residual_of(selection: Selection, result: np.ndarray) -> np.ndarray:
    residual = np.array(selection.pixels, np.float32)
    residual -= result
    # A viewer shows RGB from zero up, so a signed one is shown as the mean of its colours.
    return residual[..., :3].mean(axis=-1) if selection.layer.rgb else residual


def show(viewer: ViewerModel, selection: Selection, result: np.ndarray, residual: np.ndarray, note: str) -> None:
    """The residual has the input's contrast too, centred on zero. A preview replaces the one before."""
    layer, (low, high) = selection.layer, selection.layer.contrast_limits
    shift = np.subtract(*(layer.data_to_world(own) for own in (selection.corner, np.zeros(layer.ndim))))
    shared: dict[str, Any] = {name: getattr(layer, name) for name in PLACEMENT} | {"metadata": {RESULT_OF: note}}
    shared["translate"] = layer.translate + np.linalg.solve(layer.affine.linear_matrix, shift)
    if selection.word == "preview":
        for old in [own for own in viewer.layers if own.metadata.get("is_preview")]:
            viewer.layers.remove(old)
        shared["metadata"]["is_preview"] = True
    else:
        shared["metadata"]["axes"] = selection.axes
    name, half = f"{layer.name} {selection.word}", (high - low) / 2
    viewer.add_image(
        residual, name=f"{name} residual", rgb=False, contrast_limits=(-half, half), visible=False, **shared
    )
    look = {name: getattr(layer, name) for name in LOOK}
    viewer.add_image(result, name=name, rgb=layer.rgb, contrast_limits=(low, high), **look, **shared)
