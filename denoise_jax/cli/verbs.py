"""What each verb of the command does and prints. Results go to standard output, progress to standard error."""

import ast
import logging
import math
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import denoise_jax as dj
from denoise_jax import progress, remote
from denoise_jax.cli import compile_cache
from denoise_jax.errors import UserError, first_few
from denoise_jax.installation import import_with_extra

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from denoise_jax.store.runs import Run


def load_config(name: str | None = None) -> "ConfigDict":
    return dj.get_config(name) if name else dj.get_config()


def demo(workdir: str | None, config: "ConfigDict | None") -> None:
    from denoise_jax.cli.demo import run_demo

    outcome = run_demo(config or load_config(), remote.local_only(workdir or "demo_run"), _conclude)
    before, after = outcome.psnr_before, outcome.psnr_after
    print(f"PSNR {before:.2f} dB -> {after:.2f} dB: a gain of {after - before:.2f} dB, from the noisy images alone.")
    print(f"Results: {outcome.results}")


def denoise(
    source: str,
    output: str,
    workdir: str | None,
    config: "ConfigDict | None",
    model: str | None,
    stage: str | None,
    overwrite: bool,
    dtype: str,
    sequence: str | None,
    report: bool | None,
    **cluster: Any,
) -> None:
    if model is not None and (workdir or (config and not _sets_only_context(config))):
        raise UserError(
            "--model applies a finished model, and --workdir and --config are for training. Use one or the other."
        )
    if stage and model is None:
        raise UserError("--stage picks a stage of --model. Give both.")
    if cluster["distributed"] and model is None:
        raise UserError("Several hosts apply a finished model. Give --model, or learn one with train --distributed.")
    is_distributed = _join(**cluster)
    from denoise_jax import pipeline
    from denoise_jax.inference.folders import FolderJob

    job, results = FolderJob(Path(source), Path(output), overwrite, dtype, sequence), Path(output).resolve()
    run = Path(workdir or results.with_name(f"{results.name}_run"))
    if model is None and run.resolve().is_relative_to(results):
        raise UserError(f"OUTPUT holds results only. Choose a --workdir outside {output}.")
    page = results.with_name(f"{results.name}_report.html")
    job.keeps_ledger = job.is_folder if report is None else report
    if job.keeps_ledger:
        from denoise_jax.report import job_report

        job_report.check_destination(page, overwrite)
    context = config.context if config else None
    if model is None:
        with job.reserved():
            written = pipeline.learn_and_apply(job, config or load_config(), run, _conclude)
    elif is_distributed:
        from denoise_jax.sharing import apply_on_hosts
        from denoise_jax.training import hosts

        with progress.watched(_quiet_unless_lead()):
            written = apply_on_hosts(job, pipeline.load(model, stage, context=context))
        if not hosts.is_lead():
            return
    else:
        with job.reserved():
            written = job.apply(pipeline.load(model, stage, context=context))
    place = output if Path(output).exists() else next(iter(job.results.values()))
    print(f"Wrote {written} result(s) to {place}" + (f"; {job.present} were there already" if job.present else ""))
    if job.keeps_ledger:
        print(job_report.write_report(job, page), f"Report on the files: {page}", sep="\n")
    if job.unreadable:
        raise UserError(
            f"{len(job.unreadable)} file(s) could not be read and have no result: {first_few(job.unreadable)}."
        )


def _sets_only_context(config: "ConfigDict") -> bool:
    return "context" in config and config.to_dict() == {**load_config().to_dict(), "context": config.context}


def _join(distributed: bool, coordinator: str | None, hosts: int | None, host_id: int | None) -> bool:
    if not distributed and (coordinator, hosts, host_id) != (None, None, None):
        raise UserError("--coordinator, --hosts and --host_id are for several processes. Add --distributed.")
    if distributed:
        from denoise_jax.training.hosts import join

        compile_cache.disable()
        join(coordinator, hosts, host_id)
    return distributed


def _quiet_unless_lead() -> progress.Observer | None:
    from denoise_jax.training.hosts import is_lead

    if is_lead():
        return None
    logging.disable(logging.INFO)
    return progress.Observer()


def train(workdir: str, config: "ConfigDict | None", **cluster: Any) -> None:
    is_distributed = _join(**cluster)
    from denoise_jax.training.hosts import on_lead
    from denoise_jax.training.run import choose_lead

    if is_distributed:
        choose_lead(workdir)
    run = dj.train(config or load_config(), workdir, observer=_quiet_unless_lead() if is_distributed else None)
    on_lead(lambda: _conclude(run))
    on_lead(lambda: print(f"Model: {run.name}"))


def _conclude(run: "Run") -> None:
    print(f"Report: {run.report}")
    run.require_success()
    if assessment := run.read_assessment():
        print(assessment)


def evaluate(
    *given: str, model: str, stage: str | None, json: bool, noise: str | None, level: float | None, seed: int | None
) -> None:
    """`given` are NOISY and CLEAN, or CLEAN alone."""
    if len(given) == 2 and (noise, level, seed) != (None, None, None):
        raise UserError("--noise, --level and --seed add noise to clean images. Give CLEAN alone, or leave them out.")
    if len(given) == 1 and not (level is not None and 0 < level < math.inf):
        raise UserError("Give NOISY and CLEAN, or CLEAN with the noise to add, as in --noise=gaussian --level=30.")
    from ml_collections import ConfigDict

    from denoise_jax.evaluation import scoring
    from denoise_jax.feed import examples, sources

    clean = sources.open_source(given[-1], "clean", "test")
    if len(given) == 2:
        pairs = sources.match(sources.open_source(given[0], "noisy", "test"), clean)
    else:
        settings = ConfigDict({"kind": noise or "gaussian", "level": level, "max_level": 0.0})
        pairs = examples.synthetic_pairs(clean, settings, seed or 0)
    scores = scoring.evaluate(dj.load(model, stage), pairs)
    if json:
        print(dumps(scores, indent=2))
        return
    print("   PSNR    SSIM   input PSNR  image")
    for row in [*scores["images"], {**scores, "name": f"mean of {len(scores['images'])}"}]:
        ssim = "     -" if row["ssim"] is None else f"{row['ssim']:.4f}"
        print(f"{row['psnr']:7.2f}  {ssim}  {row['input_psnr']:11.2f}  {row['name']}")
    print(*(f"{topic}: {rule}" for topic, rule in scores["protocol"].items()), sep="\n")


def inspect(*runs: str, json: bool) -> None:
    opened, *others = map(dj.Run, runs)
    if others:
        from denoise_jax.store.comparison import compare

        print(dumps([own.summary() for own in (opened, *others)], indent=2) if json else compare([opened, *others]))
        return
    print(dumps(opened.summary(), indent=2) if json else opened.overview())
    if not json and opened.report.is_file():
        print(f"Report: {opened.report}")


def shard(source: str, destination: str, tile: int) -> None:
    from denoise_jax.feed.sources import tensorflow_module

    count, is_paired = tensorflow_module("shard", "shard").shard(source, destination, tile)
    noisy, clean = (f"--config.data.{role}=tfds:{destination}" for role in ("noisy", "clean"))
    print(f"Wrote {count} tiles. Train with {noisy} {'' if is_paired else 'or '}{clean}")


def submit(benchmark: str, source: str, output: str, model: str, stage: str | None, overwrite: bool) -> None:
    from denoise_jax.evaluation.submission import BENCHMARKS

    if benchmark not in BENCHMARKS:
        raise UserError(f"Unknown benchmark {benchmark!r}. The benchmarks are {' and '.join(BENCHMARKS)}.")
    destination = remote.local_only(output)
    print(f"Wrote {BENCHMARKS[benchmark](dj.load(model, stage), remote.local(source), destination, overwrite)}")


def export(
    run: str,
    file: str,
    stage: str | None,
    rgb: bool,
    config: "ConfigDict | None",
    sequence: str | None,
    overwrite: bool,
) -> None:
    if config and not _sets_only_context(config):
        raise UserError("Of the settings, export takes only --config.context. Leave the others out.")
    exporting = import_with_extra("denoise_jax.exporting.files", "export", "export")
    line = exporting.export(
        run, remote.local_only(file), stage, rgb, config.context if config else None, sequence, overwrite
    )
    print(f"Wrote {file}. {line}")


def configs(name: str | None = None, *, config: "ConfigDict | None") -> None:
    from denoise_jax.config import flatten, preset_files

    if shown := config or (dj.get_config(name) if name else None):
        print(*(f"{key} = {value!r}" for key, value in flatten(shown).items()), sep="\n")
        return
    for preset, path in preset_files().items():
        purpose = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        print(f"{preset:<16} {purpose}")
