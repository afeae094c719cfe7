"""Which pixels are picture. The rest stay as they are, and have no effect on scaling, training or their neighbours.

No pixel of a noisy image is exactly like its neighbours for long, so whatever is was put there: padding, borders,
saturation, burnt-in text, a mask. The exception is a value that noise returns often, such as zero among a few photons.
It gives itself away by speckles: single pixels of another value in its midst.

Planes are height x width x colours, in their stored type.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
import scipy

from denoise_jax.images.bands import mask_in_bands
from denoise_jax.images.pixels import median

FLAT_SIDE, FLAT_LINE = 13, 32  # The smallest constant square, and the shortest constant row or column.
FEWEST_SPECKLES, LEAST_SPECKLE_SHARE = 16, 1e-3
MISSING_SPECKLES = 30  # Among speckles, an area is constant on purpose if it should have held this many.
# In a mask, most neighbours are equal, and few of the pixels on an outline differ from all four of theirs.
MASK_EQUAL_SHARE, MASK_LONE_SHARE = 0.8, 0.1
# An area of any value stands this many of the finest steps off its surroundings, and ink this many typical ones.
CLIFF = 4
INK_REACH = 8  # Dots this near to strokes are ink too.
CLUSTER_GROWTH = 6.8  # Each further pixel multiplies the number of connected shapes by about this.
FILL_REACH = 16
HUGE = 1e30
NEIGHBOURS = tuple(
    pair[::order] for pair in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[1:, :], np.s_[:-1, :])) for order in (1, -1)
)


def valid_pixels(pixels: np.ndarray, has_noise: bool = True) -> np.ndarray:
    """Height x width. A clean image may well be constant, so without noise only missing values are invalid."""
    colours = list(np.moveaxis(pixels, -1, 0))
    valid = reduce(np.logical_and, map(_has_data, colours))
    if has_noise and valid.any():
        valid &= ~_constant_areas(colours, valid)
    if has_noise and valid.any():
        valid &= ~_ink(colours, valid)
    return valid


def fill_invalid(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Continue the picture, noise and all, by mirroring it at its edge. Further out it is constant."""
    if valid.all():
        return pixels
    distance, nearest = scipy.ndimage.distance_transform_edt(~valid, return_indices=True)
    mirrored = (2 * nearest - np.indices(valid.shape)).clip(0, np.reshape(valid.shape, (2, 1, 1)) - 1)
    filled = pixels[tuple(np.where(valid[tuple(mirrored)], mirrored, nearest))]
    filled[distance > FILL_REACH] = np.median(pixels[valid], axis=0)
    return filled


def extremes(colour: np.ndarray, valid: np.ndarray) -> tuple[Any, Any]:
    """The lowest and the highest valid value, of which there must be one."""
    values = colour if valid.all() else colour[valid]
    return values.min(), values.max()


def _has_data(colour: np.ndarray) -> np.ndarray:
    """Not NaN, not huge, and not a negative code such as -9999 that lies further below the rest than they spread."""
    valid = np.abs(colour) < np.float32(HUGE) if colour.dtype.kind == "f" else np.ones(colour.shape, bool)
    if colour.dtype.kind != "u" and valid.any():
        lowest, highest = extremes(colour, valid)
        if lowest < min(0, highest):
            rest = valid & (colour != lowest)
            following = float(np.min(colour, where=rest, initial=highest))
            return rest if following - float(lowest) > float(highest) - following else valid
    return valid


def _constant_areas(colours: list[np.ndarray], valid: np.ndarray) -> np.ndarray | np.bool_:
    key = _key(colours)
    if _is_mask(key, valid):
        return np.True_
    seeds = mask_in_bands(lambda rows: _seeds(key[rows]) & valid[rows], key.shape, FLAT_LINE)
    if not seeds.any():
        return np.False_
    values = np.unique(key[seeds])
    speckle_shares = _speckle_shares(key, values)
    regions, count = scipy.ndimage.label(np.isin(key, values[speckle_shares == 0]))
    ends, steps = _at_extremes(colours, valid), _steps(colours, valid)
    # Compression and rounding leave flat areas too, but of no special value, and they blend in.
    is_marked = _cliffs(colours, regions, count, valid) > CLIFF * steps.min(initial=np.inf)
    is_marked[regions[seeds & (ends[0] | ends[1])]] = True
    is_marked &= np.bincount(regions[seeds], minlength=count + 1) > 0
    found = is_marked[regions] & (regions > 0)
    # Of the values that noise returns too, only white and black also serve as saturation and padding.
    for end, is_at_end in enumerate(ends):
        for share in speckle_shares[np.isin(values, key[is_at_end & seeds][:1]) & (speckle_shares > 0)]:
            found |= _rectangles(is_at_end, FLAT_SIDE**2 if end else math.ceil(MISSING_SPECKLES / share))
    return found


def _seeds(key: np.ndarray) -> np.ndarray:
    """The first pixels of constant squares, rows and columns."""
    seeds, across, down = np.zeros(key.shape, bool), key[:, 1:] == key[:, :-1], key[1:] == key[:-1]
    squares = _runs(_runs(across.T, FLAT_SIDE - 1).T, FLAT_SIDE)
    squares &= _runs(down, FLAT_SIDE - 1)[:, : squares.shape[1]]
    seeds[: squares.shape[0], : squares.shape[1]] = squares
    for flags, own in ((across.T, seeds.T), (down, seeds)):
        own[: max(0, len(own) - FLAT_LINE + 1)] |= _runs(flags, FLAT_LINE - 1)
    return seeds


def _key(colours: list[np.ndarray]) -> np.ndarray:
    """One number for each pixel, equal where all of the colours are."""
    if len(colours) == 1:
        return colours[0]
    key = np.zeros(colours[0].shape, np.uint32)
    for colour in colours:
        key += colour.astype(np.float32).view(np.uint32) if colour.dtype.kind == "f" else colour.astype(np.uint32)
        key *= np.uint32(0x9E3779B1)
        key ^= key >> 15
    return key


def _runs(flags: np.ndarray, length: int) -> np.ndarray:
    """Where that many in a row along the first axis are true. The result is shorter by `length` - 1."""
    done = 1
    while step := min(done, length - done):
        flags, done = flags[:-step] & flags[step:], done + step
    return flags


def _is_mask(key: np.ndarray, valid: np.ndarray) -> bool:
    """Also true of label images, and of constant ones."""
    if key.dtype.kind == "u" and ((key == 0) | (key == np.iinfo(key.dtype).max)).all():
        return True
    across = key[:, 1:] == key[:, :-1]
    if np.count_nonzero(across) < MASK_EQUAL_SHARE * np.count_nonzero(valid[:, 1:] & valid[:, :-1]):
        return False
    alike, down = np.zeros(key.shape, np.uint8), key[1:] == key[:-1]
    for before, after in ((1, 0), (0, 1)):
        alike += np.pad(across, [(0, 0), (before, after)], constant_values=True)
        alike += np.pad(down, [(before, after), (0, 0)], constant_values=True)
    outline = np.count_nonzero(valid & (alike < 4))
    return bool(not outline or (min(key.shape) > 2 and np.sum(valid & (alike == 0)) < MASK_LONE_SHARE * outline))


def _speckle_shares(key: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of the sorted values, how often a pixel that it encloses has another. 0 if hardly ever."""
    above = key[:-2, 1:-1]
    enclosed = (above == key[2:, 1:-1]) & (above == key[1:-1, :-2]) & (above == key[1:-1, 2:]) & np.isin(above, values)
    sites, speckles = (
        np.bincount(np.searchsorted(values, above[where]), minlength=len(values))
        for where in (enclosed, enclosed & (above != key[1:-1, 1:-1]))
    )
    return np.where(speckles >= np.maximum(FEWEST_SPECKLES, LEAST_SPECKLE_SHARE * sites), speckles / (sites + 1), 0)


def _at_extremes(colours: list[np.ndarray], valid: np.ndarray) -> list[np.ndarray]:
    """Where all colours have their lowest value, and where all have their highest."""
    ends = [extremes(colour, valid) for colour in colours]
    return [
        reduce(np.logical_and, (colour == own[end] for colour, own in zip(colours, ends, strict=True)))
        for end in (0, 1)
    ]


def _rectangles(flags: np.ndarray, area: int) -> np.ndarray:
    """The parts that a square, or a band along either axis, of that area fits in."""
    side, (height, width) = max(FLAT_SIDE, math.isqrt(area)), (min(area, length) for length in flags.shape)
    shapes = ((side, side), (height, -(-area // height)), (-(-area // width), width))
    return reduce(
        np.logical_or, (scipy.ndimage.grey_opening(flags.view(np.uint8), own, mode="constant") for own in shapes)
    )


def _ink(colours: list[np.ndarray], valid: np.ndarray) -> np.ndarray | np.bool_:
    """Strokes of black, white or a pure colour, with edges sharper than noise, and longer than impulses make them."""
    is_pure = valid.copy()
    for colour in colours:
        lowest, highest = extremes(colour, valid)
        is_pure &= (colour == lowest) | (colour == highest)
    key = _key(colours)
    values = np.unique(key[is_pure])
    del is_pure
    strokes = (_strokes(colours, key, value, valid) for value in values)
    return reduce(operator.or_, strokes, np.False_)


def _strokes(colours: list[np.ndarray], key: np.ndarray, value: Any, valid: np.ndarray) -> np.ndarray | np.bool_:
    count = np.count_nonzero((key == value) & valid)
    if (growth := CLUSTER_GROWTH * count / valid.size) >= 1:
        return np.False_
    # Impulses of this density would make a cluster of that size in one plane out of a hundred.
    least_size = max(4, 1 + math.log(100 * count) / -math.log(growth))
    typical_step = cache(lambda: median(steps) if (steps := _steps(colours, valid)).size else math.inf)

    def search(rows: slice) -> np.ndarray:
        band = [colour[rows] for colour in colours]
        return _steep_strokes(band, key[rows] == value, valid[rows], least_size, typical_step)

    return mask_in_bands(search, key.shape, FLAT_LINE)


def _steep_strokes(
    colours: list[np.ndarray], flags: np.ndarray, valid: np.ndarray, least_size: float, step: Callable[[], float]
) -> np.ndarray:
    """Among `flags`. Those that are invalid already stay so."""
    own = flags & valid
    found, places = flags ^ own, np.flatnonzero(own)
    around = np.array([dy * own.shape[1] + dx for dy in (-1, 0, 1) for dx in (-1, 0, 1)])
    if not found.any() and own.take(places[:, None] + around, mode="clip").sum(axis=1).max(initial=0) < 3:
        return found  # The usual case.
    strokes, count = scipy.ndimage.label(own, np.ones((3, 3)))
    stroke = strokes.take(places)
    is_long = np.bincount(stroke, minlength=1) >= least_size
    if not (found.any() or is_long.any()):
        return found
    is_steep = _cliffs(colours, strokes, count, valid) > CLIFF * step()
    found.put(places, (is_steep & is_long)[stroke])
    if least_size < INK_REACH and found.any():
        is_near = np.bincount(stroke, scipy.ndimage.maximum_filter(found, 2 * INK_REACH + 1).take(places), 1) > 0
        found.put(places, (is_steep & is_near)[stroke])
    return found


def _cliffs(colours: list[np.ndarray], regions: np.ndarray, count: int, valid: np.ndarray) -> np.ndarray:
    """For each label from 0 to `count`, the mean difference from the valid and unlabelled pixels beside it."""
    sums, lengths = np.zeros((2, count + 1))
    is_inside, is_outside = regions > 0, valid & (regions == 0)
    for inner, outer in NEIGHBOURS:
        edge = np.divmod(np.flatnonzero(is_inside[inner] & is_outside[outer]), regions[inner].shape[1])
        differences = _difference([own[inner][edge] for own in colours], [own[outer][edge] for own in colours])
        sums += np.bincount(regions[inner][edge], differences, count + 1)
        lengths += np.bincount(regions[inner][edge], minlength=count + 1)
    return sums / np.maximum(lengths, 1)


def _steps(colours: list[np.ndarray], valid: np.ndarray) -> np.ndarray:
    """A sample of the differences between valid neighbours, without the zeros."""
    stride = 1 + valid.size // 2**16
    left, right = np.s_[::stride, :-1], np.s_[::stride, 1:]
    both = valid[left] & valid[right]
    steps = _difference([own[left][both] for own in colours], [own[right][both] for own in colours])
    return steps[steps > 0]


def _difference(one: list[np.ndarray], other: list[np.ndarray]) -> np.ndarray:
    """The largest among the colours."""
    return reduce(np.maximum, (np.abs(a.astype(float) - b) for a, b in zip(one, other, strict=True)))
