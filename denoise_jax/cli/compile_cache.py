"""Keeping compiled programs between commands. Compiling is most of what applying a model to a few images costs."""

import os

import platformdirs

MOST_BYTES = 2**29

_is_ours = False


def disable() -> None:
    """For several hosts. Only the first writes to it, and on GPUs the others would wait for that one to compile."""
    import jax

    if _is_ours:
        jax.config.update("jax_enable_compilation_cache", False)


def enable() -> None:
    """Call before JAX is imported. A cache that the user has set up is left as it is."""
    global _is_ours
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        _is_ours = True
        os.environ["JAX_COMPILATION_CACHE_DIR"] = platformdirs.user_cache_dir("denoise-jax", appauthor=False)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MOST_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
