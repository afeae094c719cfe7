"""Scalars and previews for TensorBoard, with one of its "runs" for each stage."""

from pathlib import Path

import numpy as np
from tensorboardX import SummaryWriter

from denoise_jax.feed.dataset import Dataset
from denoise_jax.methods.export import Export
from denoise_jax.report.pictures import Picture
from denoise_jax.report.preview import preview


class Board:
    def __init__(self, folder: Path, data: Dataset | None) -> None:
        self._folder, self._data = folder, data
        self._writer: SummaryWriter | None = None

    def begin(self, stage: str, start: int) -> None:
        """Whatever an earlier job logged after step `start` is hidden, since those steps will be done again."""
        self.close()
        # An absolute path cannot be taken for a cloud address, such as "s3:".
        folder = str(self._folder.absolute() / stage)
        self._writer = SummaryWriter(folder, purge_step=start + 1, flush_secs=10, filename_suffix=f".{start:09}")

    def add_scalars(self, step: int, scalars: dict[str, float]) -> None:
        assert self._writer
        for name, value in scalars.items():
            self._writer.add_scalar(name, value, step)

    def add_previews(self, step: int, export: Export) -> None:
        assert self._writer
        if self._data is None:
            return
        for number, loaded in enumerate(self._data.showcase(1), 1):
            picture = Picture.of(preview(export, self._data, loaded))
            panels = np.concatenate([picture.before, picture.after, picture.removed], axis=1)
            self._writer.add_image(f"before_after_residual/{number}", panels, step, dataformats="HWC")

    def flush(self) -> None:
        assert self._writer
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None
