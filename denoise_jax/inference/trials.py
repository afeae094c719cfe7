"""The middle of a plane with its result, for a report to show and to test."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from denoise_jax.images.image import Plane
from denoise_jax.images.pixels import centre, full_scale
from denoise_jax.images.scaling import Conversion
from denoise_jax.inference.planes import Neighbours, PlaneInput, denoise_plane
from denoise_jax.methods.export import Export


@dataclass(frozen=True)
class Trial:
    """Its arrays are stored values as floats, so that something faint can be added to them."""

    plane: Plane
    stored: np.ndarray  # With any hot pixels.
    noisy: PlaneInput
    neighbours: Neighbours
    export: Export
    conversion: Conversion

    def middle(self, side: int | tuple[int, ...]) -> Self:
        """Call this first, with the arrays in their stored type."""

        def cut(own: PlaneInput) -> PlaneInput:
            return PlaneInput(centre(own.pixels, side).astype(float), centre(own.valid, side).copy())

        scale, conversion = full_scale(self.stored.dtype), self.conversion
        return replace(
            self,
            stored=centre(self.stored, side).astype(float),
            noisy=cut(self.noisy),
            neighbours=[(cut(own) if own else None, step) for own, step in self.neighbours],
            conversion=replace(conversion, offset=scale * conversion.offset, span=scale * conversion.span),
        )

    def denoise(self, pixels: np.ndarray) -> np.ndarray:
        """Other pixels, in the plane's place."""
        plane = replace(self.noisy, pixels=pixels)
        return denoise_plane(self.export, self.conversion, plane, self.neighbours, np.dtype(float))

    @cached_property
    def result(self) -> np.ndarray:
        return self.denoise(self.noisy.pixels)
