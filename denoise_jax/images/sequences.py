"""Numbered files that the user has declared to be the planes of a stack."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from denoise_jax.errors import UserError
from denoise_jax.images.image import Image

NUMBER = re.compile(r"(\d+)")


def find_sequences(paths: Sequence[Path]) -> list[list[Path]]:
    """Files of one folder whose names differ in one number, in its order. Of several, that which varies most."""
    families = defaultdict(list)
    for path in paths:
        pieces = NUMBER.split(path.name)
        families[path.parent, *pieces[::2]].append((pieces[1::2], path))
    sequences = defaultdict(list)
    for family, members in families.items():
        if counts := [len(set(own)) for own in zip(*(numbers for numbers, _ in members), strict=True)]:
            at = len(counts) - 1 - counts[::-1].index(max(counts))
            for numbers, path in members:
                sequences[family, *numbers[:at], *numbers[at + 1 :]].append((int(numbers[at]), path))
    return [[path for _, path in sorted(members)] for members in sequences.values() if len(members) > 1]


def stacked(files: Mapping[Path, Sequence[Image]], axis: str) -> Image:
    """One image of a sequence's files, in the mapping's order, with `axis` in front of their own."""
    (path, (first, *_)), *_ = files.items()
    for other, images in files.items():
        if [(own.axes, own.shape, own.dtype) for own in images] != [(first.axes, first.shape, first.dtype)]:
            raise UserError(
                f"{other} cannot be in a sequence with {path.name}: each file must hold one image, and all of one size "
                "and type. Move it away, or leave --sequence out."
            )
    members = [images[0] for images in files.values()]
    return replace(
        first,
        axes=axis.upper() + first.axes,
        shape=(len(members), *first.shape),
        read=lambda position: members[position[0]].read(position[1:]),
        digest=lambda: hashlib.sha256(" ".join([axis, *(own.digest() for own in members)]).encode()).hexdigest(),
        channels={(at, *position): own for at in range(len(members)) for position, own in first.channels.items()},
    )
