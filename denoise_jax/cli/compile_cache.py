"""Compiling, which is most of what a small job costs: doing it quickly, and keeping programs between commands."""

import os
from importlib.util import find_spec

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


def hasten() -> None:
    """Call before JAX starts. On a CPU, LLVM's first level compiles in two thirds of the time, and runs as fast.

    The flag would reach a GPU's compiler too, and JAX finds accelerators through these packages.
    """
    if not any(map(find_spec, ("jax_plugins", "libtpu"))):
        os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=1 {os.environ.get('XLA_FLAGS', '')}"
