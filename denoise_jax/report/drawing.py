"""Drawing planes in the report's figures."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from denoise_jax.report.shading import shades

WIDTH_INCHES = 11


def new_figure(rows: int, columns: int, aspect: float = 1.0) -> tuple[Figure, np.ndarray]:
    """A figure as wide as the page, and its rows x columns of axes."""
    figure = Figure(figsize=(WIDTH_INCHES, rows * aspect * WIDTH_INCHES / columns), layout="constrained")
    return figure, np.asarray(figure.subplots(rows, columns, squeeze=False))


def show(axes: Axes, plane: np.ndarray, black: float, white: float, title: str) -> None:
    axes.imshow(shades(plane, black, white), interpolation="nearest")
    axes.set_title(title, parse_math=False)
    axes.set_axis_off()


def mosaic(patches: np.ndarray) -> np.ndarray:
    """N x side x side x colours as a square grid, with white gaps."""
    across = math.ceil(math.sqrt(len(patches)))
    padded = np.pad(patches, ((0, -len(patches) % across), (1, 1), (1, 1), (0, 0)), constant_values=1e9)
    _, height, width, colours = padded.shape
    return padded.reshape(-1, across, height, width, colours).swapaxes(1, 2).reshape(-1, across * width, colours)
