"""Denoising arrays in memory."""

from dataclasses import dataclass
from typing import Any

from denoise_jax.feed.sources import Source
from denoise_jax.images.arrays import open_array
from denoise_jax.inference.model import Model
from denoise_jax.inference.number_types import check_choice


@dataclass(frozen=True)
class ArrayJob:
    noisy: Any  # An array, or a list of them.
    axes: str | None = None
    dtype: str = "auto"
    location = ""

    def source(self, memory_mb: int) -> Source:
        arrays = self.noisy if isinstance(self.noisy, list | tuple) else [self.noisy]
        return [(f"0:{at}", [open_array(array, self.axes, f"array {at}")]) for at, array in enumerate(arrays)]

    def check(self, model: Model | None) -> None:
        check_choice(self.dtype)

    def apply(self, model: Model) -> Any:
        return model(self.noisy, self.axes, dtype=self.dtype)
