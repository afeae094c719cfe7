"""What an exported graph computes: `inference.planes` and `nn.tiling` for whole arrays, whose sizes are symbols."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from denoise_jax.exporting import profiles
from denoise_jax.images.scaling import LearnedScaling
from denoise_jax.images.stacks import Reach
from denoise_jax.methods.export import StoredModel
from denoise_jax.nn.context import Context
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.tiling import UNIT, TilePolicy


@dataclass(frozen=True)
class Exported:
    """Call it on raw intensities: batch x channel x height x width. With a reach, a depth comes before the height."""

    model: StoredModel
    reach: Reach  # Along one axis.

    @property
    def is_scale_free(self) -> bool:
        return getattr(self.model.export.network, "is_scale_free", False)

    @property
    def channels(self) -> int | None:
        """None for any number, each denoised alike."""
        scaling = self.model.scaling
        is_told_apart = isinstance(scaling, LearnedScaling) and len(scaling.channels) > 1 and not self.is_scale_free
        return 3 if scaling.colours == 3 else len(scaling.channels) if is_told_apart else None  # type: ignore[attr-defined]

    def __call__(self, raw: jax.Array) -> jax.Array:
        colours, (*_, height, width) = self.model.scaling.colours, raw.shape
        depth, groups = raw.shape[2] if self.reach else 1, raw.shape[1] // colours
        stacks = jnp.moveaxis(raw.reshape(len_of(raw) * groups, colours, depth, height, width), 1, -1)
        channels = jnp.arange(len_of(stacks)) % (groups if self.channels else 1)
        return jnp.moveaxis(jax.lax.map(lambda own: self._stack(*own), (stacks, channels)), -1, 1).reshape(raw.shape)

    def _stack(self, stack: jax.Array, channel: jax.Array) -> jax.Array:
        offset, span = self._scale(stack, channel)
        noisy, steps = (stack - offset) / span, np.array([0, *(step.offset for step in self.reach.steps)])

        def plane(at: jax.Array) -> jax.Array:
            is_inside = (at + steps >= 0) & (at + steps < len_of(stack))
            planes, distance = _take(noisy, at + is_inside * steps, 0), (is_inside * np.abs(steps))[None, 1:]
            change = _tiled(lambda tile: self._correction(tile, distance, channel), planes, self.model.export.tiles)
            return jnp.where(planes[0].max(axis=(0, 1)) > planes[0].min(axis=(0, 1)), change, 0)

        return stack + span * jax.lax.map(plane, jnp.arange(len_of(stack)))

    def _scale(self, stack: jax.Array, channel: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The offset and the span, in stored values."""
        scaling = self.model.scaling
        if self.is_scale_free or not isinstance(scaling, LearnedScaling):
            # In RGB, zero is black.
            return stack.min() * (scaling.colours == 1), jnp.maximum(stack.max() - stack.min(), 1e-20)
        profile = profiles.measure(_take(stack, jnp.array(len_of(stack) // 2), 0))
        matches = [scale.match(profile, scaling.keeps_black, jnp) for scale in scaling.channels]
        offset, span = _take(jnp.array([(own.offset, own.span) for own in matches]), channel, 0)
        return offset, span

    def _correction(self, tile: jax.Array, distance: jax.Array, channel: jax.Array) -> jax.Array:
        """`tile` is the plane's, and then its neighbours'."""
        export, is_depth = self.model.export, (distance > 0) * float(self.reach.axes == "Z")
        context = Context(tile[None, 1:], distance.astype(jnp.float32), is_depth) if self.reach else None
        return apply_network(export.network, export.variables, tile[:1], channel[None], context)[0] - tile[0]


def len_of(array: jax.Array) -> Any:
    return array.shape[0]  # `len` must give an int.


def _take(array: jax.Array, indices: jax.Array, axis: int) -> jax.Array:
    return jnp.take(array, indices, axis, mode="clip")


def _as_size(value: jax.Array, name: str, like: Any) -> Any:
    """A symbol of its own for a size that the graph works out. JAX would take hours to reason about its formula."""
    checkpoint_name(value, name)
    return jax.export.symbolic_shape(name, scope=like.scope)[0]


@dataclass(frozen=True)
class _Spans:
    """`tiling.spans`, with arrays in place of its lists."""

    length: Any
    size: Any
    starts: jax.Array
    policy: TilePolicy

    @classmethod
    def along(cls, axis: int, sides: tuple[Any, ...], policy: TilePolicy) -> "_Spans":
        length = sides[axis]
        if isinstance(length, int):
            padded, size, count = map(int, policy.layout(length, max(sides)))
        else:
            padded, size, count = policy.layout(jnp.array(length), jnp.maximum(*map(jnp.array, sides)), jnp)
            size, count = UNIT * _as_size(size // UNIT, f"size{axis}", length), _as_size(count, f"count{axis}", length)
        return cls(length, size, jnp.minimum(jnp.arange(count) * (size - policy.overlap), padded - size), policy)

    def source(self, start: jax.Array) -> jax.Array:
        place = (start + jnp.arange(self.size)) % (2 * self.length)
        return jnp.minimum(place, 2 * self.length - 1 - place)

    def join(self, tiles: jax.Array) -> jax.Array:
        """Its axes of tiles and size become one. A pixel is of the last tile that has begun, and the one before."""
        position, policy = jnp.arange(self.length), self.policy
        last = jnp.maximum(0, (position[:, None] >= self.starts + policy.halo).sum(axis=1) - 1)
        taken_over = (position - _take(self.starts, last, 0) - policy.halo + 1) / (policy.blend + 1)
        share = jnp.where(last > 0, jnp.minimum(taken_over, 1), 1)[:, None, None]
        rows = tiles.reshape(-1, *tiles.shape[2:])
        later, earlier = (
            _take(rows, number * self.size + position - _take(self.starts, number, 0), 0)
            for number in (last, jnp.maximum(0, last - 1))
        )
        return share * later + (1 - share) * earlier


def _tiled(function: Callable[[jax.Array], jax.Array], planes: jax.Array, policy: TilePolicy) -> jax.Array:
    rows, columns = (_Spans.along(axis, planes.shape[1:3], policy) for axis in (0, 1))

    def band(top: jax.Array) -> jax.Array:
        strip = _take(planes, rows.source(top), 1)
        tiles = jax.lax.map(lambda left: function(_take(strip, columns.source(left), 2)), columns.starts)
        return columns.join(tiles.swapaxes(1, 2)).swapaxes(0, 1)

    return rows.join(jax.lax.map(band, rows.starts))
