"""Keeping compiled programs between commands. Compiling is most of what applying a model to a few images costs."""

import os

import platformdirs

MOST_BYTES = 2**29


def enable() -> None:
    """Call before JAX is imported. A cache that the user has set up is left as it is."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = platformdirs.user_cache_dir("denoise-jax", appauthor=False)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
