"""Nikon's ND2, through the nd2 library."""

from pathlib import Path
from typing import Any

import nd2
import numpy as np

from denoise_jax.images.formats.handles import KeptOpen
from denoise_jax.images.formats.scenes import Indices, SceneFile
from denoise_jax.images.image import Calibration, known_spacing

FRAME_AXES = "CYXS"  # The others are loops over frames.


def open_file(path: Path) -> SceneFile:
    file, opened = SceneFile(path), KeptOpen(path, lambda: nd2.ND2File(path))
    with opened() as reader:
        sizes, dtype = dict(reader.sizes), np.dtype(reader.dtype)
        loops = {axis: size for axis, size in sizes.items() if axis not in FRAME_AXES}
        calibration = _calibration(reader, loops)
    channels, height, width, samples = (sizes.get(axis, 1) for axis in FRAME_AXES)

    def read(indices: Indices) -> np.ndarray:
        with opened() as reader:
            frame = reader.read_frame(_frame_number(loops, indices)).reshape(channels, height, width, samples)
            return frame[indices["C"]].copy()  # The frame is a view of the open file.

    file.add_scene({**loops, "C": channels}, (height, width, samples), dtype, read, calibration)
    return file


def _frame_number(loops: Indices, indices: Indices) -> int:
    return int(np.ravel_multi_index([indices.get(axis, 0) for axis in loops], list(loops.values()))) if loops else 0


def _calibration(reader: nd2.ND2File, loops: Indices) -> Calibration:
    channels = reader.metadata.channels or []
    # The library gives 1 for an axis that was never calibrated.
    is_known = channels[0].volume.axesCalibrated if channels else (False,) * 3
    steps = {axis: (size * known, "µm") for axis, size, known in zip("XYZ", reader.voxel_size(), is_known, strict=True)}
    if "T" in loops:
        steps["T"] = (_interval_ms(reader, loops) / 1000, "s")
    return Calibration(known_spacing(steps), tuple(own.channel.name for own in channels))


def _interval_ms(reader: nd2.ND2File, loops: Indices) -> float:
    """As it was, where frames carry their times. The period that was asked for is 0 for "as fast as possible"."""
    if reader.is_legacy:
        return next((loop.parameters.periodMs for loop in reader.experiment if loop.type == "TimeLoop"), 0.0)
    first = range(min(loops["T"], 32))
    frames: Any = (reader.frame_metadata(_frame_number(loops, {"T": at})) for at in first)
    return float(np.median(np.diff([frame.channels[0].time.relativeTimeMs for frame in frames])))
