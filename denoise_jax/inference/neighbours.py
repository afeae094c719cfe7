"""A stack's decoded planes, each held until the last plane that it is context for has been denoised."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from denoise_jax.images.image import Image, Plane, Position
from denoise_jax.images.stacks import Reach
from denoise_jax.inference.planes import Neighbours, PlaneInput

MOST_BYTES = 2**30  # Beyond this, as when each time point is a large volume, planes are decoded again.


@dataclass
class Decoded:
    pixels: np.ndarray  # All samples.
    inputs: list[PlaneInput]  # One for each plane.
    uses_left: int

    @property
    def size(self) -> int:
        return 2 * self.pixels.nbytes + sum(own.valid.size for own in self.inputs)


class HeldPlanes:
    def __init__(self, prepare: Callable[[np.ndarray], PlaneInput]) -> None:
        self._prepare, self._size = prepare, 0
        self._held: dict[tuple[Image, Position], Decoded] = {}

    def take(self, image: Image, position: Position, reach: Reach) -> tuple[Decoded, list[Neighbours]]:
        """What lies at a position, and for each of its planes the neighbours."""
        own, beside = self._use(image, position, reach), _beside(image, position, reach)
        others = [self._use(image, other.position, reach) if other else None for other in beside]
        return own, [
            [(other.inputs[at] if other else None, step) for other, step in zip(others, reach.steps, strict=True)]
            for at in range(len(own.inputs))
        ]

    def _use(self, image: Image, position: Position, reach: Reach) -> Decoded:
        if decoded := self._held.pop((image, position), None):
            self._size -= decoded.size
        else:
            pixels = image.read(position)
            inputs = [self._prepare(pixels[..., samples]) for samples in image.plane_samples]
            decoded = Decoded(pixels, inputs, 1 + sum(map(bool, _beside(image, position, reach))))
        decoded.uses_left -= 1
        if decoded.uses_left > 0:
            self._held[image, position] = decoded
            self._size += decoded.size
        while self._size > MOST_BYTES and len(self._held) > len(reach.steps):
            self._size -= self._held.pop(next(iter(self._held))).size
        return decoded


def _beside(image: Image, position: Position, reach: Reach) -> list[Plane | None]:
    return reach.neighbours(image.planes_at(position)[0]) if reach else []
