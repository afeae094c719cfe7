"""A graph is run in ONNX Runtime, and set against our own result, before it is written."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import onnxruntime
from scipy.ndimage import gaussian_filter

from denoise_jax.errors import UserError
from denoise_jax.exporting.function import Exported
from denoise_jax.exporting.translation import INPUT
from denoise_jax.images.arrays import array_like, open_array
from denoise_jax.inference.plane_by_plane import PlaneByPlane
from denoise_jax.inference.planes import start_plane

TOLERANCE = 0.01  # In standard deviations of the noise, at any pixel.
# Two tiles across, and neither side a round number.
HEIGHT, WIDTH = 75, 530
OFFSET, SPAN, NOISE = 100, 1000, 50


@dataclass(frozen=True)
class Check:
    noisy: np.ndarray  # In the graph's layout.
    denoised: np.ndarray  # By the graph.
    difference: float  # The largest, in standard deviations of the noise.

    def __str__(self) -> str:
        return f"In ONNX Runtime it differs from denoise-jax's own result by {self.difference:.1g} times the noise."


def check(graph: bytes, exported: Exported) -> Check:
    noisy = _test_image(exported)
    (denoised,) = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, {INPUT: noisy})
    difference = float(np.abs(denoised[0] - _own_result(exported, noisy[0])).max()) / NOISE
    if not difference <= TOLERANCE:
        raise UserError(
            f"The exported graph differs from this model by {difference:.2g} times the noise, and {TOLERANCE} is "
            "allowed. Nothing was written. Apply the model with denoise-jax itself."
        )
    return Check(noisy, denoised, difference)


def _own_result(exported: Exported, noisy: np.ndarray) -> np.ndarray:
    """As a call of the model gives it, without the remarks on an image that the user never sees."""
    colours, reach = exported.model.scaling.colours, exported.reach
    axes = ("S" if colours == 3 else "C") + reach.axes * bool(reach) + "YX"
    with closing(PlaneByPlane({colours: exported.model}, start_plane, {}, True, sum(reach.planes))) as source:
        return array_like(noisy, axes, open_array(noisy, axes), source, noisy.dtype)


def _test_image(exported: Exported) -> np.ndarray:
    """Blobs with noise."""
    rng, depth = np.random.default_rng(0), (sum(exported.reach.planes) + 1,) if exported.reach else ()
    blobs, grain = rng.normal(size=(2, 1, exported.channels or 1, *depth, HEIGHT, WIDTH))
    blobs = gaussian_filter(blobs, 3, axes=range(2, blobs.ndim))
    return (OFFSET + SPAN * (blobs - blobs.min()) / np.ptp(blobs) + NOISE * grain).astype(np.float32)
