"""A config by name, from a file, or as a run was started with it."""

import os
from pathlib import Path

from ml_collections import ConfigDict

from denoise_jax import config, remote
from denoise_jax.config import RECORD
from denoise_jax.errors import UserError, first_few
from denoise_jax.registry import METHODS


def is_run(place: remote.Place) -> bool:
    found = remote.address(place)
    return remote.exists(f"{found}/{RECORD}") if found else Path(place, RECORD).is_file()


def get_config(name: remote.Place = "gan2gan") -> ConfigDict:
    """A preset by name, a run folder's config, or the result of `get_config()` in a Python file.

    "FILE.py:TEXT" calls `get_config("TEXT")`.
    """
    text = os.fspath(name)
    folder = text.removesuffix(RECORD) or "."
    return config_of_run(folder) if text not in config.preset_files() and is_run(folder) else config.get_config(text)


def config_of_run(place: remote.Place) -> ConfigDict:
    """Its data is found from any working directory."""
    from denoise_jax.store.runs import Run  # Late, so that a preset loads without JAX.

    record = Run(place).record()
    saved = {**record["config"], **record.get("paths", {})}
    own = METHODS[saved["method"]].defaults().lock()
    if gone := [key for key in saved if key not in config.flatten(own)]:
        raise UserError(
            f"{place} has settings that are gone ({first_few(gone)}). Start from a preset with --config=NAME."
        )
    own.update_from_flattened_dict(
        {key: tuple(value) if isinstance(value, list) else value for key, value in saved.items()}
    )
    return own
