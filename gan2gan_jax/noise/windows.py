"""Squares of the noisy images that are held in memory, to survey the noise on and to judge the result on."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from denoise_jax import progress
from denoise_jax.checks.patches import PATCH, usable_patches
from denoise_jax.feed.batch import context_of
from denoise_jax.feed.dataset import Dataset, LoadedExample
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.methods.export import Export
from denoise_jax.nn.context import Context
from denoise_jax.nn.networks import apply_network, takes_context
from denoise_jax.nn.parallel import true_float32
from denoise_jax.threads import map_on_cores
from gan2gan_jax.networks.prior import Prior
from gan2gan_jax.networks.summary import Summary

WINDOW = 128
CHUNK = 2  # Windows go through a network this many at a time, so that one compiled program serves any number.


@dataclass(frozen=True)
class Windows:
    noisy: np.ndarray  # N x WINDOW x WINDOW x colours, in model units. A smaller plane is extended by mirroring.
    usable: np.ndarray  # N x WINDOW x WINDOW: in a patch with next to no invalid or mirrored pixels.
    row: np.ndarray  # Windows of one example share a number, from 0 on.
    channel: np.ndarray
    span: np.ndarray  # How many stored values one model unit is.
    context: Context | None = None

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray) -> "Windows":
        parts = (self.noisy, self.usable, self.row, self.channel, self.span, self.context)
        return Windows(*jax.tree.map(lambda own: own[chosen], parts))

    @property
    def usable_patches(self) -> np.ndarray:
        """In the order of `patches_of`."""
        return self.usable[:, ::PATCH, ::PATCH].ravel()


def fill_patches(values: np.ndarray) -> np.ndarray:
    """N x WINDOW x WINDOW, from one value for each patch."""
    return values.reshape(-1, WINDOW // PATCH, WINDOW // PATCH).repeat(PATCH, axis=1).repeat(PATCH, axis=2)


def cut_windows(data: Dataset, most: int, seed: int) -> Windows:
    """A random choice from a grid on each example, of those with at least one usable patch."""

    def starts(length: int) -> list[int]:
        count, spare = max(1, round(length / WINDOW)), max(0, length - WINDOW)
        return [spare // 2] if count == 1 else np.linspace(0, spare, count).astype(int).tolist()

    examples = data.sample
    places = [
        (number, y, x)
        for number, example in enumerate(examples)
        for y in starts(example.pixels["noisy"].shape[0])
        for x in starts(example.pixels["noisy"].shape[1])
    ]
    cut, contexts = [], []
    for at in np.random.default_rng(seed).permutation(len(places)):
        progress.check()
        number, y, x = places[at]
        conversion, window = examples[number].conversion, np.s_[y : y + WINDOW, x : x + WINDOW]
        pixels, valid = _repaired(examples[number], window)
        noisy, margins = conversion.to_model(pixels, valid), [(0, WINDOW - side) for side in pixels.shape[:2]]
        usable = fill_patches(usable_patches(np.pad(valid, margins)[None]))[0]
        if usable.any():
            if beside := [
                (*_repaired(own, window), step) if own else None for own, step in data.neighbours(examples[number])
            ]:
                own = context_of(noisy, beside, conversion)
                contexts.append(own.replace(planes=np.pad(own.planes, [(0, 0), *margins, (0, 0)], mode="symmetric")))
            noisy = np.pad(noisy, [*margins, (0, 0)], mode="symmetric")
            cut.append((noisy, usable, number, conversion.index, conversion.stored_span(pixels.dtype)))
        if len(cut) == most:
            break
    noisy, usable, numbers, channel, span = (np.array([own[at] for own in cut]) for at in range(5))
    usable = usable.reshape(-1, WINDOW, WINDOW)
    context = jax.tree.map(lambda *rows: np.stack(rows), *contexts) if contexts else None
    return Windows(noisy, usable, np.unique(numbers, return_inverse=True)[1], channel.astype(np.int32), span, context)


def _repaired(example: LoadedExample, window: tuple[slice, slice]) -> tuple[np.ndarray, np.ndarray]:
    """Its pixels without the hot ones, and which are valid."""
    valid = example.valid[window]
    return without_hot_pixels(example.pixels["noisy"][window], valid)[0], valid


class Seen(NamedTuple):
    """What a denoiser made of windows. Only the prior has a summary, and only with context a fused image."""

    estimate: np.ndarray  # With no bias undone.
    summary: Summary | None = None
    fused: tuple[np.ndarray, Summary] | None = None


@partial(jax.jit, static_argnums=0)
def _apply_prior(prior: Prior, variables: dict, images: np.ndarray, context: Context | None) -> Seen:
    with true_float32():
        return Seen(*prior.apply(variables, images, context=context, method="keeping_means"))  # type: ignore[arg-type]


def look_at(export: Export, windows: Windows) -> Seen:
    network, variables = export.network, jax.device_put(export.variables)
    windows = windows if takes_context(network) else replace(windows, context=None)

    def see(chunk: np.ndarray) -> Seen:
        own = windows[chunk]
        if isinstance(network, Prior):
            return jax.device_get(_apply_prior(network, variables, own.noisy, own.context))
        return Seen(np.asarray(apply_network(network, variables, own.noisy, own.channel, own.context)))

    outputs = map_on_cores(see, np.resize(np.arange(len(windows)), (-(-len(windows) // CHUNK), CHUNK)))
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(windows)], *outputs)


def denoise(export: Export, windows: Windows, images: np.ndarray | None = None) -> np.ndarray:
    """Estimates for the windows, or for other `images` in their place, between the same neighbours."""
    return look_at(export, windows if images is None else replace(windows, noisy=images.astype(np.float32))).estimate
