"""How shared code reaches a method without knowing it. Each method is a package with the same four modules."""

import importlib
from types import ModuleType
from typing import Literal

from denoise_jax.errors import UserError

PACKAGES = {"gan2gan": "gan2gan_jax", "msfn": "msfn_jax"}


def part(method: str, name: Literal["config", "networks", "recipe", "sampling"]) -> ModuleType:
    """They hold, in order: `defaults` and `validate`; `DENOISERS`; `plan`; and `sample_noise`."""
    if method not in PACKAGES:
        raise UserError(f"Unknown method {method!r}. The methods are {' and '.join(PACKAGES)}.")
    return importlib.import_module(f"{PACKAGES[method]}.{name}")
