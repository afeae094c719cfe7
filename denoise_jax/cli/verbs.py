"""What each verb of the command does and prints. Results go to standard output, progress to standard error."""

import ast
import logging
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

import denoise_jax as dj
from denoise_jax import progress
from denoise_jax.errors import UserError, first_few

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from denoise_jax.store.runs import Run


def load_config(name: str | None = None) -> "ConfigDict":
    return dj.get_config(name) if name else dj.get_config()


def demo(workdir: str | None, config: "ConfigDict | None") -> None:
    from denoise_jax.cli.demo import run_demo

    outcome = run_demo(config or load_config(), Path(workdir or "demo_run"), _conclude)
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
) -> None:
    if model is not None and (workdir or (config and not _sets_only_context(config))):
        raise UserError(
            "--model applies a finished model, and --workdir and --config are for training. Use one or the other."
        )
    if stage and model is None:
        raise UserError("--stage picks a stage of --model. Give both.")
    from denoise_jax import pipeline
    from denoise_jax.inference.folders import FolderJob

    job, results = FolderJob(Path(source), Path(output), overwrite, dtype, sequence), Path(output).resolve()
    run = Path(workdir or results.with_name(f"{results.name}_run"))
    if model is None and run.resolve().is_relative_to(results):
        raise UserError(f"OUTPUT holds results only. Choose a --workdir outside {output}.")
    with job.reserved():
        if model is None:
            written = pipeline.learn_and_apply(job, config or load_config(), run, _conclude)
        else:
            written = job.apply(pipeline.load(model, stage, context=config.context if config else None))
    place = output if Path(output).exists() else next(iter(job.results.values()))
    print(f"Wrote {written} result(s) to {place}" + (f"; {job.present} were there already" if job.present else ""))
    if job.unreadable:
        raise UserError(
            f"{len(job.unreadable)} file(s) could not be read and have no result: {first_few(job.unreadable)}."
        )


def _sets_only_context(config: "ConfigDict") -> bool:
    return "context" in config and config.to_dict() == {**load_config().to_dict(), "context": config.context}


def train(
    workdir: str,
    config: "ConfigDict | None",
    distributed: bool,
    coordinator: str | None,
    hosts: int | None,
    host_id: int | None,
) -> None:
    if not distributed and (coordinator, hosts, host_id) != (None, None, None):
        raise UserError("--coordinator, --hosts and --host_id are for several processes. Add --distributed.")
    from denoise_jax.training.hosts import is_lead, join, on_lead

    observer = None
    if distributed:
        join(coordinator, hosts, host_id)
        if not is_lead():
            logging.disable(logging.INFO)
            observer = progress.Observer()
    run = dj.train(config or load_config(), workdir, observer=observer)
    on_lead(lambda: _conclude(run))
    on_lead(lambda: print(f"Model: {run.path}"))


def _conclude(run: "Run") -> None:
    print(f"Report: {run.report}")
    run.require_success()
    if assessment := run.read_assessment():
        print(assessment)


def evaluate(noisy: str, clean: str, model: str, stage: str | None, json: bool) -> None:
    from denoise_jax.evaluation import scoring
    from denoise_jax.feed import sources

    pairs = sources.match(sources.open_source(noisy, "noisy", "test"), sources.open_source(clean, "clean", "test"))
    scores = scoring.evaluate(dj.load(model, stage), pairs)
    if json:
        print(dumps(scores, indent=2))
        return
    print("   PSNR    SSIM   input PSNR  image")
    for row in [*scores["images"], {**scores, "name": f"mean of {len(scores['images'])}"}]:
        ssim = "     -" if row["ssim"] is None else f"{row['ssim']:.4f}"
        print(f"{row['psnr']:7.2f}  {ssim}  {row['input_psnr']:11.2f}  {row['name']}")
    print(*(f"{topic}: {rule}" for topic, rule in scores["protocol"].items()), sep="\n")


def inspect(run: str, json: bool) -> None:
    opened = dj.Run(run)
    print(dumps(opened.summary(), indent=2) if json else opened.overview())
    if not json and opened.report.is_file():
        print(f"Report: {opened.report}")


def shard(source: str, destination: str, tile: int) -> None:
    from denoise_jax.feed.sources import tensorflow_module

    count, is_paired = tensorflow_module("shard", "shard").shard(source, Path(destination), tile)
    noisy, clean = (f"--config.data.{role}=tfds:{destination}" for role in ("noisy", "clean"))
    print(f"Wrote {count} tiles. Train with {noisy} {'' if is_paired else 'or '}{clean}")


def submit(benchmark: str, source: str, output: str, model: str, stage: str | None, overwrite: bool) -> None:
    from denoise_jax.evaluation.submission import BENCHMARKS

    if benchmark not in BENCHMARKS:
        raise UserError(f"Unknown benchmark {benchmark!r}. The benchmarks are {' and '.join(BENCHMARKS)}.")
    print(f"Wrote {BENCHMARKS[benchmark](dj.load(model, stage), Path(source), Path(output), overwrite)}")


def configs(name: str | None = None) -> None:
    from denoise_jax.config import flatten, preset_files

    if name:
        print(*(f"{key} = {value!r}" for key, value in flatten(dj.get_config(name)).items()), sep="\n")
        return
    for preset, path in preset_files().items():
        purpose = (ast.get_docstring(ast.parse(path.read_bytes())) or "").partition("\n")[0]
        print(f"{preset:<16} {purpose}")
