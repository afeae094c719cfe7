"""Methods, networks and losses by name.

A name is looked up among those that were registered in this process, and then among installed packages' entry
points. A stored model holds a name and never an import path, so loading one cannot choose what code runs.
"""

from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any, Literal

from denoise_jax.errors import UserError

if TYPE_CHECKING:
    from flax import linen as nn

    from denoise_jax.methods.method import Method
    from denoise_jax.nn.losses import Loss


class Registry[Member]:
    def __init__(self, kind: str, group: str) -> None:
        self.kind, self._group = kind, group
        self._members: dict[str, Member] = {}

    @cached_property
    def _installed(self) -> metadata.EntryPoints:
        return metadata.entry_points(group=self._group)

    def _load(self, name: str) -> Member:
        entry = self._installed[name]
        try:
            return entry.load()
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"The {self.kind} {name!r} cannot be loaded from {entry.value} ({error}). Install its package again."
            ) from error

    def add(self, name: str, member: Member) -> None:
        """A name may be registered again, as a notebook's cell does, but an installed one cannot be replaced."""
        if name in self._installed.names and self._load(name) is not member:
            raise UserError(f"An installed package has a {self.kind} called {name!r} already. Choose another name.")
        self._members[name] = member

    def names(self) -> list[str]:
        return sorted({*self._members, *self._installed.names})

    def __getitem__(self, name: str) -> Member:
        if name not in self._members:
            if name not in self._installed.names:
                raise UserError(
                    f"There is no {self.kind} {name!r}, only {', '.join(self.names())}. Install the package that has "
                    f"it in its {self._group} entry points, or call dj.register({self.kind!r}, {name!r}, ...) first."
                )
            self._members[name] = self._load(name)
        return self._members[name]

    def name_of(self, member: Member) -> str:
        for name, known in self._members.items():
            if known is member:
                return name
        # An unrelated package that is broken, or slow to import, is left alone.
        for entry in self._installed:
            if entry.attr == getattr(member, "__name__", None) and self[entry.name] is member:
                return entry.name
        raise UserError(f"{member} has no name to be stored under. Call dj.register({self.kind!r}, NAME, ...) first.")


METHODS: "Registry[Method]" = Registry("method", "denoise_jax.methods")
NETWORKS: "Registry[type[nn.Module]]" = Registry("network", "denoise_jax.networks")
LOSSES: "Registry[Loss]" = Registry("loss", "denoise_jax.losses")


def register(kind: Literal["method", "network", "loss"], name: str, member: Any) -> None:
    """Make a `Method`, a linen module's class or a loss function known by name to configs and stored models."""
    registries: dict[str, Registry[Any]] = {registry.kind: registry for registry in (METHODS, NETWORKS, LOSSES)}
    if kind not in registries:
        raise UserError(f"Cannot register a {kind!r}. The kinds are {', '.join(registries)}.")
    registries[kind].add(name, member)
