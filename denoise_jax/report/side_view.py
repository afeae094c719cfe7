"""A stack seen from the side, where flicker shows as stripes and smearing as trails."""

from pathlib import Path

import numpy as np

from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import Export
from denoise_jax.methods.plan import Section
from denoise_jax.report.drawing import display_range, new_figure, shades
from denoise_jax.report.preview import before_and_after

MOST_PLANES = 24


def side_view(export: Export, data: Dataset) -> list[Section]:
    """Of the first stack, along its longest axis. There is none for a set of single planes."""
    axis, planes = data.run_of_planes(MOST_PLANES)
    if len(planes) < 2:
        return []
    before, after = np.stack([before_and_after(export, data, plane) for plane in planes], axis=1)
    row = int(after.std(axis=2).mean(axis=(0, 2)).argmax())
    before, after = before[:, row], after[:, row]
    figure, grid = new_figure(1, 2, aspect=0.45)
    black, white = display_range((before + after) / 2)
    for axes, title, section in zip(grid.flat, ("Before", "After"), (before, after), strict=True):
        axes.imshow(shades(section, black, white), interpolation="nearest", aspect="auto")
        axes.set(title=title, xlabel="x", ylabel=axis)
    caption = (
        f"The busiest row in the middle of {len(planes)} planes. What changes from one to the next should stay "
        "as abrupt as it was, and what lasts should not flicker."
    )
    return [Section(f"{Path(planes[0].name).name}, from the side (x against {axis})", caption, figure)]
