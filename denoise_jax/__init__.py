"""Blind (GAN2GAN) and supervised (MSFN) image denoising in JAX. docs/architecture.md shows how it is built."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from denoise_jax.api import denoise, evaluate, train
    from denoise_jax.cli.bars import ProgressBars
    from denoise_jax.errors import UserError
    from denoise_jax.images.files import read_image, write_image
    from denoise_jax.pipeline import load
    from denoise_jax.progress import Cancelled, CancelToken, Observer
    from denoise_jax.registry import register
    from denoise_jax.saved_config import get_config
    from denoise_jax.store.runs import Run

__all__ = [
    "CancelToken",
    "Cancelled",
    "Observer",
    "ProgressBars",
    "Run",
    "UserError",
    "denoise",
    "evaluate",
    "get_config",
    "load",
    "read_image",
    "register",
    "train",
    "write_image",
]

_MODULES = {
    "CancelToken": "progress",
    "Cancelled": "progress",
    "Observer": "progress",
    "ProgressBars": "cli.bars",
    "Run": "store.runs",
    "UserError": "errors",
    "get_config": "saved_config",
    "load": "pipeline",
    "read_image": "images.files",
    "register": "registry",
    "write_image": "images.files",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `denoise-jax --help` does not wait for JAX."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
