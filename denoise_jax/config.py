"""The fields that all methods share, presets, overrides and validation."""

import difflib
import math
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from denoise_jax import methods
from denoise_jax.errors import UserError
from denoise_jax.noise import KINDS

FEEDERS = ("memory", "tfdata")


def shared_defaults(method: str) -> ConfigDict:
    return ConfigDict(
        {
            "method": method,
            "seed": 0,
            "effort": 1.0,  # Multiplies every stage's step count.
            "init_from": "",  # A run whose model the denoiser starts from.
            "checkpoint_seconds": 60.0,
            "precision": "auto",  # bfloat16 on accelerators and float32 on a CPU; or either by name.
            "microbatches": 1,  # Gradients are accumulated over this many parts of each batch.
            "data": {
                "noisy": "",
                "clean": "",
                "unpaired": "",
                # With max_level above level, each example draws its level from that range.
                "noise": {"kind": "gaussian", "level": 25.0, "max_level": 0.0},
                "feeder": "memory",
                "memory_mb": 400,  # A larger set is sampled down to this.
            },
        }
    )


def scaled_steps(config: ConfigDict, steps: int) -> int:
    return max(1, round(steps * config.effort))


def preset_files() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def get_config(name: str | Path = "gan2gan") -> ConfigDict:
    """A preset by name, or the result of `get_config()` in a Python file."""
    presets = preset_files()
    path = presets.get(str(name), Path(name))
    if path.suffix != ".py" or not path.is_file():
        raise UserError(f"There is no preset or .py file {str(name)!r}. The presets are {', '.join(presets)}.")
    try:
        config = runpy.run_path(str(path))["get_config"]()
        methods.part(config.method, "config")
    except Exception as error:
        raise UserError(f"{path} must define get_config() and return a config; it failed with {error!r}.") from error
    return config.lock()


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        is_branch = isinstance(value, Mapping | ConfigDict)
        flat.update(flatten(value, f"{prefix}{key}.") if is_branch else {f"{prefix}{key}": value})
    return flat


def override(config: ConfigDict, key: str, text: str) -> None:
    """Set a dotted key from command-line text, read as the type of its present value."""
    fields = flatten(config)
    if key not in fields:
        near = [name for name in fields if name.endswith(f".{key}")] or difflib.get_close_matches(key, fields, n=1)
        hint = f"Did you mean {near[0]}?" if near else "`denoise-jax configs NAME` prints a preset's keys."
        raise UserError(f"Unknown config key {key}. {hint}")
    try:
        value = _parse(text, fields[key])
    except (ValueError, KeyError):
        raise UserError(f"{key} takes a value like {fields[key]!r}, not {text!r}.") from None
    config.update_from_flattened_dict({key: value})


def _parse(text: str, like: Any) -> Any:
    if isinstance(like, bool):
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if isinstance(like, tuple):
        return tuple(_parse(item.strip(), like[0]) for item in text.strip("()[], ").split(","))
    return type(like)(text)


def require(config: ConfigDict, key: str, choices: Iterable[str]) -> None:
    if config[key] not in choices:
        raise UserError(f"{key} is {config[key]!r}; it must be one of {', '.join(choices)}.")


def require_positive(config: ConfigDict, *keys: str) -> None:
    for key in keys:
        values = config[key] if isinstance(config[key], tuple) else (config[key],)
        if not values or min(values) <= 0:
            raise UserError(f"{key} is {config[key]}; it must be above zero.")


def validate(config: ConfigDict) -> None:
    for key, value in flatten(config).items():
        if isinstance(value, int | float) and not 0 <= value < math.inf:
            raise UserError(f"{key} is {value}; it must be a finite number, and not negative.")
    require_positive(config, "effort", "microbatches", "data.memory_mb")
    require(config, "precision", ("auto", "float32", "bfloat16"))
    require(config, "data.feeder", FEEDERS)
    require(config, "data.noise.kind", KINDS)
    if 0 < config.data.noise.max_level < config.data.noise.level:
        raise UserError("data.noise.max_level is below data.noise.level. Raise it, or set it to 0 for a single level.")
    methods.part(config.method, "config").validate(config)
