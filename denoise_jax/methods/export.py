"""What a stage leaves behind."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
from flax import linen as nn

from denoise_jax.errors import UserError
from denoise_jax.images.scaling import Scaling
from denoise_jax.nn.tiling import TilePolicy
from denoise_jax.nn.types import Variables
from denoise_jax.registry import NETWORKS

# For a network that has no `tiles` attribute. It gives the untiled result if it sees at most 64 pixels each way.
DEFAULT_TILES = TilePolicy(size=512, halo=64)


@dataclass(frozen=True)
class Export:
    """A denoiser as names and arrays, with whatever else later stages or notebooks need."""

    network_name: str  # In the registry of networks.
    arguments: dict[str, Any]  # Of the network's constructor: numbers, strings and tuples of them.
    tiles: TilePolicy
    variables: Variables
    extras: dict[str, Any] = field(default_factory=dict)  # Nested dicts of arrays.
    settings: dict[str, Any] = field(default_factory=dict)  # What the method needs to make sense of them, as JSON.

    @classmethod
    def of(
        cls, network: nn.Module, variables: Variables, extras: dict[str, Any] | None = None, **settings: Any
    ) -> "Export":
        """The network's `dtype` is left out: a stored model computes in float32, whatever trained it."""
        arguments = {}
        for own in fields(network):
            value = getattr(network, own.name)
            if own.name in ("name", "parent", "dtype"):
                continue
            if _is_storable(value):
                arguments[own.name] = value
            elif value is not own.default:
                raise UserError(
                    f"{type(network).__name__}.{own.name} cannot be stored with the model. "
                    "Make it a number, a string or a tuple of those, or leave it at its default."
                )
        tiles = getattr(network, "tiles", DEFAULT_TILES)
        return cls(NETWORKS.name_of(type(network)), arguments, tiles, variables, extras or {}, settings)

    @cached_property
    def network(self) -> nn.Module:
        return NETWORKS[self.network_name](**self.arguments)

    @property
    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.variables["params"]))


def _is_storable(value: Any) -> bool:
    return all(map(_is_storable, value)) if isinstance(value, tuple) else isinstance(value, int | float | str | None)


@dataclass(frozen=True)
class StoredModel:
    """All that a model folder holds."""

    method: str
    scaling: Scaling
    export: Export
    # Once it was read from a folder.
    checksum: str = ""
    folder: Path | None = None
