"""A stack seen from the side, where flicker shows as stripes and smearing as trails."""

from pathlib import Path

import numpy as np

from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import Export
from denoise_jax.methods.plan import Section
from denoise_jax.report.drawing import new_figure
from denoise_jax.report.preview import preview
from denoise_jax.report.shading import display_range, shades

MOST_PLANES = 24


def side_view(export: Export, data: Dataset) -> list[Section]:
    """Of the first stack, along its longest axis. There is none for a set of single planes."""
    axis, planes = data.run_of_planes(MOST_PLANES)
    if len(planes) < 2:
        return []
    trials = [preview(export, data, plane) for plane in planes]
    shown = [
        [own.conversion.to_model(pixels, own.noisy.valid) for pixels in (own.stored, own.result)] for own in trials
    ]
    before, after = np.stack(shown, axis=1)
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
