"""The `denoise-jax` command. Heavy libraries are imported by the verbs, so that help and mistakes answer at once."""

import logging
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from absl import flags

from denoise_jax import progress
from denoise_jax.cli import compile_cache, signals, verbs
from denoise_jax.errors import UserError
from denoise_jax.installation import version

USAGE = """\
usage: denoise-jax VERB ...

  demo [--workdir=DIR]                      learn from bundled noisy samples, denoise them, write a report
  denoise INPUT OUTPUT [--workdir=RUN]      learn from INPUT (a file or folder) itself, then denoise it
  denoise INPUT OUTPUT --model=RUN          apply a trained model; --model=pretrained needs no training
  train --config=NAME --workdir=RUN         train, resume or extend; without --config, with the run's own
  evaluate NOISY CLEAN --model=RUN          PSNR and SSIM against references
  evaluate CLEAN --model=RUN --level=30     the same, on seeded noise that is added to CLEAN
  inspect RUN [RUN ...]                     stages, steps, sizes, metrics and noise model; or runs side by side
  export RUN FILE.onnx|FILE.zip             write ONNX, or a bioimage.io package; RUN may be pretrained
  shard SOURCE TFDS_DIR                     cut large images or pairs into a TFDS set of tiles
  submit sidd|dnd SOURCE OUTPUT --model=RUN write a benchmark's submission files
  configs [NAME]                            list the presets, or print one with any overrides

flags:
  --version           print the version
  --config.KEY=VALUE  change one setting, as in --config.effort=0.2 for a fifth of the training
  --flagfile=FILE     read more flags from a file, one on each line"""
OVERRIDES = ("--config.", "--noconfig.")
FAILED, MISUSED, SIGNALLED = 1, 2, 128


class Misuse(UserError):
    """The command itself is malformed."""


@dataclass(frozen=True)
class Verb:
    run: Callable[..., None]
    arguments: str = ""
    flags: tuple[str, ...] = ()
    required_flags: tuple[str, ...] = ()


CLUSTER = ("distributed", "coordinator", "hosts", "host_id")
VERBS = {
    "demo": Verb(verbs.demo, "", ("workdir", "config")),
    "denoise": Verb(
        verbs.denoise,
        "INPUT OUTPUT",
        ("workdir", "config", "model", "stage", "overwrite", "dtype", "sequence", "report", *CLUSTER),
    ),
    "train": Verb(verbs.train, "", ("config", *CLUSTER), ("workdir",)),
    "evaluate": Verb(verbs.evaluate, "[NOISY] CLEAN", ("stage", "json", "noise", "level", "seed"), ("model",)),
    "inspect": Verb(verbs.inspect, "RUN [RUN...]", ("json",)),
    "export": Verb(verbs.export, "RUN FILE.onnx|FILE.zip", ("stage", "rgb", "config", "sequence", "overwrite")),
    "shard": Verb(verbs.shard, "SOURCE TFDS_DIR", ("tile",)),
    "submit": Verb(verbs.submit, "sidd|dnd SOURCE OUTPUT", ("stage", "overwrite"), ("model",)),
    "configs": Verb(verbs.configs, "[NAME]", ("config",)),
}


def _define_flags() -> flags.FlagValues:
    """A set of our own: the global one fills with every imported library's flags."""
    own = flags.FlagValues()
    flags.DEFINE_string("config", None, "a preset's name, a run folder or FILE.py[:ARGUMENT] (default: gan2gan)", own)
    flags.DEFINE_string("workdir", None, "the run folder (for denoise, default: OUTPUT_run)", own)
    flags.DEFINE_string("model", None, "a run folder whose model to apply, or pretrained", own)
    flags.DEFINE_string("stage", None, "use an earlier stage of --model, such as round_1", own)
    flags.DEFINE_bool("overwrite", False, "replace existing results (never inputs)", own)
    flags.DEFINE_string(
        "dtype", "auto", "the results' type: same, float32, or auto for float32 only where rounding would harm", own
    )
    flags.DEFINE_enum(
        "sequence", None, ("t", "z"), "t or z: numbered files are the planes of a stack along that axis", own
    )
    flags.DEFINE_bool("report", None, "write OUTPUT_report.html; for a folder it is written unless --noreport", own)
    flags.DEFINE_bool("rgb", False, "export the pretrained model for RGB, and not the one for grey", own)
    flags.DEFINE_enum(
        "noise", None, ("gaussian", "mixture", "correlated"), "gaussian (default), mixture or correlated", own
    )
    flags.DEFINE_float("level", None, "that noise's strength, where white is 255", flag_values=own)
    flags.DEFINE_integer("seed", None, "that noise's seed (default: 0)", lower_bound=0, flag_values=own)
    flags.DEFINE_bool("json", False, "print JSON", own)
    flags.DEFINE_integer("tile", 256, "the side of shard's tiles (default: 256)", lower_bound=16, flag_values=own)
    flags.DEFINE_bool("distributed", False, "work with other processes, found through Slurm or a TPU slice", own)
    flags.DEFINE_string(
        "coordinator", None, "with --distributed, where nothing is to be found: host 0's HOST:PORT", own
    )
    flags.DEFINE_integer("hosts", None, "with --coordinator: the number of processes", flag_values=own)
    flags.DEFINE_integer("host_id", None, "with --coordinator: this one's number, from 0", flag_values=own)
    return own


def _parse_flags(arguments: Sequence[str], values: flags.FlagValues, known_only: bool = False) -> list[str]:
    """What is left of the arguments."""
    try:
        return values(["denoise-jax", *arguments], known_only)[1:]
    except flags.Error as error:
        raise Misuse(f"{error}. `denoise-jax --help` lists the flags.") from error


def _implied_config(rest: Sequence[str], workdir: str | None) -> str | None:
    """What overrides apply to when there is no --config."""
    match rest:
        case ["configs", name, *_] if not name.startswith("-"):
            return name
        case ["train", *_] if workdir:
            from denoise_jax.saved_config import is_run

            return f"{workdir}/" if is_run(workdir) else None  # The slash tells it from a preset of that name.
    return None


def _parse(arguments: Sequence[str], values: flags.FlagValues) -> Callable[[], None]:
    # The config's keys are flags too, but which they are is known only once `--config` has been read.
    rest, config = _parse_flags(arguments, values, known_only=True), None
    if undashed := [argument for argument in rest if argument.startswith("config.") and "=" in argument]:
        raise Misuse(f"{undashed[0]} needs two dashes in front: --{undashed[0]}.")
    base = values.config or _implied_config(rest, values.workdir)
    if base or values["config"].present or any(argument.startswith(OVERRIDES) for argument in rest):
        from denoise_jax.overrides import apply_overrides

        config = verbs.load_config(base)
        rest = apply_overrides(config, rest)
    name, *positional = _parse_flags(rest, values) or [""]
    if name not in VERBS:
        raise Misuse(f"Unknown verb {name!r}. The verbs are {', '.join(VERBS)}.")
    verb = VERBS[name]
    expected, accepted = verb.arguments.split(), (*verb.flags, *verb.required_flags)
    most = len(positional) if "..." in verb.arguments else len(expected)
    is_complete = sum("[" not in word for word in expected) <= len(positional) <= most
    if not is_complete or not all(values[flag].value for flag in verb.required_flags):
        usage = " ".join([name, *expected, *(f"--{flag}=RUN" for flag in verb.required_flags)])
        raise Misuse(f"Usage: denoise-jax {usage}")
    given = [flag for flag in values if values[flag].present] + (["config"] if config else [])
    if stray := [flag for flag in given if flag not in accepted]:
        raise Misuse(f"{name} does not take --{stray[0]}. Leave it out.")
    options = {flag: config if flag == "config" else values[flag].value for flag in accepted}
    return partial(verb.run, *positional, **options)


def _log_to_standard_error() -> None:
    for package in ("denoise_jax", "gan2gan_jax", "msfn_jax"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [logging.StreamHandler()], False
        logger.setLevel(logging.INFO)
    # These narrate trouble that is either harmless or reported as an error of ours.
    for library in ("tifffile", "imagecodecs", "pydicom", "absl"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    values = _define_flags()
    if not arguments or arguments[0] == "help" or {"-h", "--help"} & set(arguments):
        print(USAGE, *(f"  --{name:<17} {values[name].help}" for name in values), sep="\n")
        return 0 if arguments else MISUSED
    if "--version" in arguments:
        print("denoise-jax", version())
        return 0
    _log_to_standard_error()
    compile_cache.enable()  # A config file may import JAX.
    try:
        with signals.cancelled_by_signals() as cancel:
            command = _parse(arguments, values)
            from denoise_jax.cli.bars import ProgressBars

            with progress.watched(ProgressBars(), cancel):
                command()
    except (UserError, OSError) as error:
        print(f"denoise-jax: {error}", file=sys.stderr)
        return MISUSED if isinstance(error, Misuse) else FAILED
    except (progress.Cancelled, signals.Interrupted) as stop:
        name = signal.Signals(stop.signal_number).name
        print(f"denoise-jax: stopped by {name}. It resumes if you repeat the command.", file=sys.stderr)
        return SIGNALLED + stop.signal_number
    return 0
