"""The `denoise-jax` command. Heavy libraries are imported by the verbs, so that help and mistakes answer at once."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata

from absl import flags

from denoise_jax import compile_cache, signals, verbs
from denoise_jax.errors import UserError

USAGE = """\
usage: denoise-jax VERB ...

  demo [--workdir=DIR]                      learn from bundled noisy samples, denoise them, write a report
  denoise INPUT OUTPUT [--workdir=RUN]      learn from INPUT (a file or folder) itself, then denoise it
  denoise INPUT OUTPUT --model=RUN          apply a trained model
  train --config=NAME --workdir=RUN         train, or resume
  evaluate NOISY CLEAN --model=RUN          PSNR and SSIM against references
  inspect RUN                               stages, steps, sizes, metrics and noise model
  shard SOURCE TFDS_DIR                     cut large images or pairs into a TFDS set of tiles
  submit sidd|dnd SOURCE OUTPUT --model=RUN write a benchmark's submission files
  configs [NAME]                            list the presets, or print one

flags:
  --version           print the version
  --config.KEY=VALUE  change one setting, as in --config.effort=0.2 for a fifth of the training"""
OVERRIDE = "--config."
FAILED, MISUSED, SIGNALLED = 1, 2, 128


@dataclass(frozen=True)
class Verb:
    run: Callable[..., None]
    arguments: str = ""
    flags: tuple[str, ...] = ()
    required_flags: tuple[str, ...] = ()


VERBS = {
    "demo": Verb(verbs.demo, "", ("workdir", "config")),
    "denoise": Verb(verbs.denoise, "INPUT OUTPUT", ("workdir", "config", "model", "stage", "overwrite")),
    "train": Verb(verbs.train, "", ("config", "distributed", "coordinator", "hosts", "host_id"), ("workdir",)),
    "evaluate": Verb(verbs.evaluate, "NOISY CLEAN", ("stage", "json"), ("model",)),
    "inspect": Verb(verbs.inspect, "RUN", ("json",)),
    "shard": Verb(verbs.shard, "SOURCE TFDS_DIR", ("tile",)),
    "submit": Verb(verbs.submit, "sidd|dnd SOURCE OUTPUT", ("stage", "overwrite"), ("model",)),
    "configs": Verb(verbs.configs, "[NAME]"),
}


def _define_flags() -> flags.FlagValues:
    """A set of our own: the global one fills with every imported library's flags."""
    own = flags.FlagValues()
    flags.DEFINE_string("config", None, "a preset's name or a .py file (default: gan2gan)", own)
    flags.DEFINE_string("workdir", None, "the run folder (for denoise, default: OUTPUT_run)", own)
    flags.DEFINE_string("model", None, "a run folder whose model to apply", own)
    flags.DEFINE_string("stage", None, "use an earlier stage of --model, such as round_1", own)
    flags.DEFINE_bool("overwrite", False, "replace existing results (never inputs)", own)
    flags.DEFINE_bool("json", False, "print JSON", own)
    flags.DEFINE_integer("tile", 256, "the side of shard's tiles (default: 256)", lower_bound=16, flag_values=own)
    flags.DEFINE_bool("distributed", False, "train with other processes, found through Slurm or a TPU slice", own)
    flags.DEFINE_string(
        "coordinator", None, "with --distributed, where nothing is to be found: host 0's HOST:PORT", own
    )
    flags.DEFINE_integer("hosts", None, "with --coordinator: the number of processes", flag_values=own)
    flags.DEFINE_integer("host_id", None, "with --coordinator: this one's number, from 0", flag_values=own)
    return own


def _split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    rest, overrides = [], {}
    remaining = iter(arguments)
    for argument in remaining:
        if argument.startswith(OVERRIDE):
            key, equals, value = argument.removeprefix(OVERRIDE).partition("=")
            overrides[key] = value if equals else next(remaining, "")
        elif argument.startswith(OVERRIDE[2:]) and "=" in argument:
            raise UserError(f"{argument} needs two dashes in front: --{argument}.")
        else:
            rest.append(argument)
    return rest, overrides


def _parse(arguments: Sequence[str], values: flags.FlagValues) -> Callable[[], None]:
    rest, overrides = _split_overrides(arguments)
    try:
        name, *positional = values(["denoise-jax", *rest])[1:] or [""]
    except flags.Error as error:
        raise UserError(f"{error}. `denoise-jax --help` lists the flags.") from error
    if name not in VERBS:
        raise UserError(f"Unknown verb {name!r}. The verbs are {', '.join(VERBS)}.")
    verb = VERBS[name]
    expected, accepted = verb.arguments.split(), (*verb.flags, *verb.required_flags)
    is_complete = sum("[" not in word for word in expected) <= len(positional) <= len(expected)
    if not is_complete or not all(values[flag].value for flag in verb.required_flags):
        usage = " ".join([name, *expected, *(f"--{flag}=RUN" for flag in verb.required_flags)])
        raise UserError(f"Usage: denoise-jax {usage}")
    given = [flag for flag in values if values[flag].present] + (["config"] if overrides else [])
    if stray := [flag for flag in given if flag not in accepted]:
        raise UserError(f"{name} does not take --{stray[0]}. Leave it out.")
    options = {flag: values[flag].value for flag in accepted} | (
        {"overrides": overrides} if "config" in accepted else {}
    )
    return lambda: verb.run(*positional, **options)


def _log_to_standard_error() -> None:
    for package in ("denoise_jax", "gan2gan_jax", "msfn_jax"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler()], False
        logger.setLevel(logging.INFO)
    # These narrate trouble that is either harmless or reported as an error of ours.
    for library in ("tifffile", "imagecodecs", "absl"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    values = _define_flags()
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        print(USAGE, *(f"  --{name:<17} {values[name].help}" for name in values), sep="\n")
        return 0 if arguments else MISUSED
    if "--version" in arguments:
        print("denoise-jax", metadata.version("denoise-jax"))
        return 0
    _log_to_standard_error()
    status = MISUSED
    try:
        command = _parse(arguments, values)
        status = FAILED
        compile_cache.enable()
        with signals.raised():
            command()
    except (UserError, OSError) as error:
        print(f"denoise-jax: {error}", file=sys.stderr)
        return status
    except signals.Interrupted as interruption:
        print(f"denoise-jax: stopped by {interruption}. Training resumes if you repeat the command.", file=sys.stderr)
        return SIGNALLED + interruption.number
    return 0
