"""The fields that all methods share, presets and validation."""

import math
import re
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from denoise_jax import remote
from denoise_jax.errors import UserError, first_few
from denoise_jax.registry import METHODS
from denoise_jax.synthetic_noise import KINDS

RECORD = "run.json"  # Where a run keeps its config.
FEEDERS = ("memory", "tfdata")
CHOOSE, MOST_CONTEXT = -1, 8  # What `context` takes, besides the numbers between.


def shared_defaults(method: str) -> ConfigDict:
    return ConfigDict(
        {
            "method": method,
            "seed": 0,
            "effort": 1.0,  # Multiplies every stage's step count.
            "init_from": "",  # A run whose model the denoiser starts from.
            "denoiser": "",  # A registered network in place of the method's own, such as "dncnn(depth=5)".
            "checkpoint_seconds": 60.0,
            "validations": 10,  # How often in each stage `data.validation` is scored.
            "precision": "auto",  # bfloat16 on accelerators and float32 on a CPU; or either by name.
            "microbatches": 1,  # Gradients are accumulated over this many parts of each batch.
            "data": {
                "noisy": "",
                "clean": "",
                "unpaired": "",
                "validation": "",  # Pairs, or clean images, to score during training.
                # With max_level above level, each example draws its level from that range.
                "noise": {"kind": "gaussian", "level": 25.0, "max_level": 0.0},
                "feeder": "memory",
                "memory_mb": 400,  # A larger set is sampled down to this.
            },
        }
    )


def scaled_steps(config: ConfigDict, steps: int) -> int:
    return max(1, round(steps * config.effort)) if steps else 0


def preset_files() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def get_config(name: str | Path = "gan2gan") -> ConfigDict:
    """A preset, or a Python file's. `saved_config.get_config` takes runs too."""
    presets = preset_files()
    file, *argument = re.split(r"(?<=\.py):", str(name), maxsplit=1)
    path = presets.get(file) or remote.local(file)
    if path.suffix != ".py" or not path.is_file():
        raise UserError(f"There is no preset, run or .py file {file!r}. The presets are {', '.join(presets)}.")
    try:
        config = runpy.run_path(str(path))["get_config"](*argument)
        method = config.method
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path} must define get_config() and return a config; it failed with {error!r}.") from error
    _check_keys(config, METHODS[method].defaults())
    return config.lock()


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        is_branch = isinstance(value, Mapping | ConfigDict)
        flat.update(flatten(value, f"{prefix}{key}.") if is_branch else {f"{prefix}{key}": value})
    return flat


def _check_keys(config: ConfigDict, defaults: ConfigDict) -> None:
    given, known = flatten(config), flatten(defaults)
    if unread := [key for key in given if key not in known]:
        raise UserError(f"{config.method} has no setting {first_few(unread)}. Correct or remove it in the config.")
    if missing := [key for key in known if key not in given]:
        raise UserError(f"The config lacks {first_few(missing)}. Start it from a preset, with dj.get_config(NAME).")


def require(config: ConfigDict, key: str, choices: Iterable[str]) -> None:
    if config[key] not in choices:
        raise UserError(f"{key} is {config[key]!r}; it must be one of {', '.join(choices)}.")


def require_positive(config: ConfigDict, *keys: str) -> None:
    for key in keys:
        values = config[key] if isinstance(config[key], tuple) else (config[key],)
        if not values or min(values) <= 0:
            raise UserError(f"{key} is {config[key]}; it must be above zero.")


def check_context(context: int) -> None:
    if not (isinstance(context, int) and CHOOSE <= context <= MOST_CONTEXT):
        raise UserError(
            f"context is {context!r}. It takes 0 to {MOST_CONTEXT} planes on each side, or {CHOOSE} to choose."
        )


def validate(config: ConfigDict) -> None:
    method = METHODS[config.method]
    _check_keys(config, method.defaults())
    for key, value in flatten(config).items():
        if isinstance(value, int | float) and not 0 <= value < math.inf and key != "context":
            raise UserError(f"{key} is {value}; it must be a finite number, and not negative.")
    require_positive(config, "effort", "microbatches", "validations", "data.memory_mb")
    require(config, "precision", ("auto", "float32", "bfloat16"))
    require(config, "data.feeder", FEEDERS)
    require(config, "data.noise.kind", KINDS)
    if 0 < config.data.noise.max_level < config.data.noise.level:
        raise UserError("data.noise.max_level is below data.noise.level. Raise it, or set it to 0 for a single level.")
    method.validate(config)
