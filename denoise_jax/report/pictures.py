"""Before, after and what was removed, as the page's viewer shows them."""

import base64
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np

from denoise_jax.images.image import Plane
from denoise_jax.inference.trials import Trial
from denoise_jax.report.shading import display_range, shades

AXIS_WORDS = {"Z": "z", "T": "time point"}


@dataclass(frozen=True)
class Picture:
    """Its panels are from 0 to 1. The scales say which stored values those ends are."""

    title: str
    caption: str
    before: np.ndarray
    after: np.ndarray
    removed: np.ndarray
    scale: tuple[float, float]
    removed_scale: tuple[float, float]

    @classmethod
    def of(cls, trial: Trial, title: str = "") -> "Picture":
        valid, before, after = trial.noisy.valid, trial.stored, trial.result
        scale = display_range((trial.noisy.pixels + after)[valid] / 2 if valid.any() else np.zeros(1))
        with np.errstate(invalid="ignore"):
            removed = np.where(valid[..., None], before - after, 0)
            spread = 3 * float((trial.noisy.pixels - after)[valid].std()) if valid.any() else 0
        if trial.plane.image.calibration.white_is_zero:
            scale = scale[::-1]
        spread = spread or 1
        panels = shades(before, *scale), shades(after, *scale), shades(removed, -spread, spread)
        caption = f"{place(trial.plane)}. {_extent(trial)}."
        return cls(title or Path(trial.plane.name).name, caption, *panels, scale, (-spread, spread))


def channel_name(plane: Plane) -> str:
    names, (number, total) = plane.image.calibration.channel_names, plane.channel
    name = f" ({names[number]})" if len(names) == total and names[number] else ""
    return f"channel {number + 1}{f' of {total}' * (total > 1)}{name}"


def place(plane: Plane) -> str:
    """Counted from 1, as viewers do."""
    image = plane.image
    along = zip(image.stack_axes, plane.position, image.stack_shape, strict=True)
    parts = [f"{AXIS_WORDS.get(axis, 'plane')} {at + 1} of {size}" for axis, at, size in along if axis != "C"]
    text = ", ".join([*(parts or ["the only plane"]), "RGB" if plane.colours == 3 else channel_name(plane)])
    return f"{image.calibration.title}: {text}" if image.calibration.title else text[0].upper() + text[1:]


def _extent(trial: Trial) -> str:
    (height, width), plane = trial.noisy.valid.shape, trial.plane
    is_whole = (height, width) == (plane.height, plane.width)
    text = f"{width} x {height} pixels" + ("" if is_whole else f" of {plane.width} x {plane.height}")
    step = plane.image.calibration.spacing.get("X")
    return text + (f", {width * step.size:.3g} {step.unit} across" if step and step.unit != "inch" else "")


def data_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode("ascii")


def as_png(panel: np.ndarray) -> str:
    pixels = np.rint(255 * (panel[..., 0] if panel.strides[-1] == 0 else panel)).astype(np.uint8)
    return data_address(bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1)))
