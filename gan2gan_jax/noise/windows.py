"""Squares of the noisy images that are held in memory, to survey the noise on and to judge the result on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
from scipy.ndimage import uniform_filter

from denoise_jax import progress
from denoise_jax.feed.dataset import LoadedExample
from denoise_jax.images.hot_pixels import without_hot_pixels
from denoise_jax.methods.export import Export
from denoise_jax.nn.networks import apply_network
from gan2gan_jax.networks.prior import Prior
from gan2gan_jax.networks.summary import Summary
from gan2gan_jax.noise.bands import PATCH

WINDOW = 128
LEAST_VALID_SHARE = 0.95  # Of a patch. A few filled-in pixels do no harm, and may be everywhere.
CHUNK = 8  # Windows go through a network this many at a time, so that one compiled program serves any number.


@dataclass(frozen=True)
class Windows:
    noisy: np.ndarray  # N x WINDOW x WINDOW x colours, in model units. A smaller plane is extended by mirroring.
    usable: np.ndarray  # N x WINDOW x WINDOW: in a patch with next to no invalid or mirrored pixels.
    row: np.ndarray  # Windows of one example share a number, from 0 on.
    channel: np.ndarray
    span: np.ndarray  # How many stored values one model unit is.

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: np.ndarray) -> "Windows":
        return Windows(*(own[chosen] for own in (self.noisy, self.usable, self.row, self.channel, self.span)))

    @property
    def usable_patches(self) -> np.ndarray:
        """In the order of `patches_of`."""
        return self.usable[:, ::PATCH, ::PATCH].ravel()


def patches_of(windows: np.ndarray) -> np.ndarray:
    """All their patches, window by window and row by row."""
    count, colours = WINDOW // PATCH, windows.shape[-1]
    return windows.reshape(-1, count, PATCH, count, PATCH, colours).swapaxes(2, 3).reshape(-1, PATCH, PATCH, colours)


def fill_patches(values: np.ndarray) -> np.ndarray:
    """N x WINDOW x WINDOW, from one value for each patch."""
    return values.reshape(-1, WINDOW // PATCH, WINDOW // PATCH).repeat(PATCH, axis=1).repeat(PATCH, axis=2)


def box(images: np.ndarray, side: int) -> np.ndarray:
    """`layers.box_mean` in NumPy, which has nothing to compile."""
    return uniform_filter(images, side, axes=(1, 2), mode="nearest")


def cut_windows(examples: Sequence[LoadedExample], most: int, seed: int) -> Windows:
    """A random choice from a grid on each example, of those with at least one usable patch."""

    def starts(length: int) -> list[int]:
        count, spare = max(1, round(length / WINDOW)), max(0, length - WINDOW)
        return [spare // 2] if count == 1 else np.linspace(0, spare, count).astype(int).tolist()

    places = [
        (number, y, x)
        for number, example in enumerate(examples)
        for y in starts(example.pixels["noisy"].shape[0])
        for x in starts(example.pixels["noisy"].shape[1])
    ]
    cut = []
    for at in np.random.default_rng(seed).permutation(len(places)):
        progress.check()
        number, y, x = places[at]
        conversion, pixels = examples[number].conversion, examples[number].pixels["noisy"]
        window = np.s_[y : y + WINDOW, x : x + WINDOW]
        valid = examples[number].valid[window]
        pixels = without_hot_pixels(pixels[window], valid)[0]
        noisy, margins = conversion.to_model(pixels, valid), [(0, WINDOW - side) for side in pixels.shape[:2]]
        shares = patches_of(np.pad(valid, margins)[None, ..., None]).mean(axis=(1, 2, 3))
        usable = fill_patches(shares >= LEAST_VALID_SHARE)[0]
        if usable.any():
            noisy = np.pad(noisy, [*margins, (0, 0)], mode="symmetric")
            cut.append((noisy, usable, number, conversion.index, conversion.stored_span(pixels.dtype)))
        if len(cut) == most:
            break
    noisy, usable, numbers, channel, span = (np.array([own[at] for own in cut]) for at in range(5))
    usable = usable.reshape(-1, WINDOW, WINDOW)
    return Windows(noisy, usable, np.unique(numbers, return_inverse=True)[1], channel.astype(np.int32), span)


@partial(jax.jit, static_argnums=0)
def _apply_prior(prior: Prior, variables: dict, images: np.ndarray) -> tuple[jax.Array, Summary]:
    return prior.apply(variables, images, method="keeping_means")  # type: ignore[return-value]


def denoise(export: Export, images: np.ndarray, channel: np.ndarray) -> tuple[np.ndarray, Summary | None]:
    """Estimates for windows, with no bias undone, and their summaries if the network is the prior."""
    network, variables, outputs = export.network, jax.device_put(export.variables), []
    for chunk in np.resize(np.arange(len(images)), (-(-len(images) // CHUNK), CHUNK)):
        progress.check()
        if isinstance(network, Prior):
            outputs.append(_apply_prior(network, variables, images[chunk]))
        else:
            outputs.append((apply_network(network, variables, images[chunk], channel[chunk]), None))
        jax.block_until_ready(outputs[-2:-1])  # No further ahead than keeps the device busy, or a cancel would wait.
    return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(images)], *outputs)
