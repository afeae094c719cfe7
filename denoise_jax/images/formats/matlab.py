"""The MATLAB files that the SIDD and Nam benchmarks come in."""

from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import scipy

from denoise_jax.errors import UserError
from denoise_jax.images.formats.base import decoding, digest_file
from denoise_jax.images.image import RGB, Image, Position


@lru_cache(maxsize=2)  # A noisy array and its clean partner.
def _load(path: Path, variable: str, digest: str) -> np.ndarray:
    pixels = scipy.io.loadmat(path, variable_names=[variable])[variable]
    # MATLAB's habit is double precision on the 8-bit scale.
    return (pixels / 255).astype(np.float32) if pixels.dtype.kind == "f" and pixels.max() > 2 else pixels


def _shapes(path: Path) -> dict[str, tuple[int, ...]]:
    with decoding(path):
        return {name: shape for name, shape, _ in scipy.io.whosmat(path)}


def holds_variable(path: Path, variable: str) -> bool:
    """A user's own MATLAB file does not, and may be of a version that SciPy cannot read."""
    with suppress(UserError):
        return variable in _shapes(path)
    return False


def open_variable(path: Path, variable: str) -> Image:
    """A variable whose last three axes are rows, columns and RGB."""
    digest = cache(partial(digest_file, path))

    def read(position: Position) -> np.ndarray:
        with decoding(path):
            return _load(path, variable, digest())[position]

    shape = _shapes(path).get(variable, ())
    if len(shape) < 3 or shape[-1] != 3:
        raise UserError(f"{path} has no RGB array called {variable}. Use the file as it was downloaded.")
    return Image(str(path), "YXS".rjust(len(shape), "Q"), shape, read(()).dtype, RGB, read, digest)
