"""Searching a plane in bands of rows and on all cores, since it may take gigabytes."""

from collections.abc import Callable, Iterator

import numpy as np

from denoise_jax.threads import map_on_cores

BAND_PIXELS = 2**20


def in_bands[Result](
    search: Callable[[slice], Result], shape: tuple[int, ...], margin: int
) -> Iterator[tuple[slice, int, Result]]:
    """For each band: its rows, the first row that `search` was given, and what that found.

    It is given `margin` more rows on each side, to tell what crosses the band's edge.
    """
    height = max(8 * margin, BAND_PIXELS // shape[1])
    own = [slice(top, top + height) for top in range(0, shape[0], height)]
    wider = [slice(max(0, rows.start - margin), rows.stop + margin) for rows in own]
    found = (map_on_cores if len(own) > 1 else map)(search, wider)
    return zip(own, (rows.start for rows in wider), found, strict=True)


def mask_in_bands(search: Callable[[slice], np.ndarray], shape: tuple[int, ...], margin: int) -> np.ndarray:
    """Joins the masks that `search` gives for its rows."""
    mask = np.zeros(shape, bool)
    for rows, start, found in in_bands(search, shape, margin):
        if found.any():  # Zeros that are never written take no memory.
            mask[rows] = found[rows.start - start : rows.stop - start]
    return mask
