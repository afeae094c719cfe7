"""What is installed: this package's version, and its extras."""

from functools import cache
from importlib import import_module, metadata
from types import ModuleType

from denoise_jax.errors import UserError


class MissingExtra(UserError):
    """Its message has the command that installs it."""


@cache
def version() -> str:
    return metadata.version("denoise-jax")


def import_with_extra(module: str, extra: str, needed_for: str) -> ModuleType:
    """Import one of our modules that stands on an extra's libraries, or say how to get them."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{needed_for} needs the {extra} extra ({error}). In the clone, run: pip install '.[{extra}]'"
        ) from error
