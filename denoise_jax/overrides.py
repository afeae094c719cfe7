"""Changing a config from the command line: ml_collections' `config_flags`, with its errors cut to one line."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from absl import flags
from ml_collections import ConfigDict, config_flags

from denoise_jax.config import flatten
from denoise_jax.errors import UserError

OVERRIDE = re.compile(r"--(?:no)?config\.(?P<key>[^=\[]*)(?P<index>\[[^=]*)?(?:=(?P<text>.*))?", re.DOTALL)


def override(config: ConfigDict, key: str, text: str) -> None:
    """As `--config.KEY=TEXT` would."""
    apply_overrides(config, [f"--config.{key}={text}"])


def apply_overrides(config: ConfigDict, arguments: Sequence[str]) -> list[str]:
    """Apply the `--config.KEY` flags among `arguments` in order, and return the others."""
    others, remaining = [], iter(arguments)
    for argument in remaining:
        if match := OVERRIDE.fullmatch(argument):
            key, like = match["key"], _present_value(config, match["key"])
            takes_next = match["text"] is None and not isinstance(like, bool) and argument.startswith("--config")
            flag = f"{argument}={next(remaining, '')}" if takes_next else argument
            try:
                value = _parse(flag.replace(f"config.{key}", "config.value", 1), like, bool(match["index"]))
                config.update_from_flattened_dict({key: value})
            except (flags.Error, LookupError, SyntaxError, TypeError, ValueError):
                raise UserError(f"{key} takes a value like {like!r}, which {flag} does not give.") from None
        else:
            others.append(argument)
    return others


def _present_value(config: ConfigDict, key: str) -> Any:
    fields = flatten(config)
    if key not in fields:
        near = [name for name in fields if name.endswith(f".{key}")] or difflib.get_close_matches(key, fields, n=1)
        hint = f"Did you mean {near[0]}?" if near else "`denoise-jax configs NAME` prints a preset's keys."
        raise UserError(f"Unknown config key {key}. {hint}")
    return fields[key]


def _parse(flag: str, like: Any, is_indexed: bool) -> Any:
    """The value that `--config.value...` makes of `like`.

    Each flag is parsed alone, so that a repeated tuple replaces the earlier one, as any other value does.
    `config_flags` sets items of lists only, and does not check the types of a tuple's.
    """
    holder, values = ConfigDict({"value": list(like) if is_indexed else like}), flags.FlagValues()
    config_flags.DEFINE_config_dict("config", holder, flag_values=values, sys_argv=["", flag])
    values(["", flag])
    if not (isinstance(like, tuple) and like):
        return holder.value
    items = tuple(type(like[0])(item) for item in holder.value)
    if not items or items != tuple(holder.value):
        raise ValueError(flag)
    return items
