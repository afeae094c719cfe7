"""What each verb of the command does and prints. Results go to standard output, progress to standard error."""

import ast
import logging
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import denoise_jax as dj
from denoise_jax.errors import UserError, first_few

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from denoise_jax.run_folder import Run

Overrides = dict[str, str]


def _resolve(name: str | None, overrides: Overrides) -> "ConfigDict":
    from denoise_jax.config import override

    config = dj.get_config(name or "gan2gan")
    for key, text in overrides.items():
        override(config, key, text)
    return config


def demo(workdir: str | None, config: str | None, overrides: Overrides) -> None:
    resolved = _resolve(config, overrides)
    from denoise_jax.demo import run_demo

    outcome = run_demo(resolved, Path(workdir or "demo_run"))
    before, after = outcome.psnr_before, outcome.psnr_after
    print(f"PSNR {before:.2f} dB -> {after:.2f} dB: a gain of {after - before:.2f} dB, from the noisy images alone.")
    print(f"Results: {outcome.results}\nReport: {outcome.report}")


def denoise(
    source: str,
    output: str,
    workdir: str | None,
    config: str | None,
    overrides: Overrides,
    model: str | None,
    stage: str | None,
    overwrite: bool,
) -> None:
    if model is not None and (workdir or config or overrides):
        raise UserError(
            "--model applies a finished model, and --workdir and --config are for training. Use one or the other."
        )
    if stage and model is None:
        raise UserError("--stage picks a stage of --model. Give both.")
    resolved = _resolve(config, overrides) if model is None else None
    from denoise_jax.folders import FolderJob

    job, results = FolderJob(Path(source), Path(output), overwrite), Path(output).resolve()
    run = Path(model or workdir or results.with_name(f"{results.name}_run"))
    if resolved is not None:
        from denoise_jax import training
        from denoise_jax.feed import sources

        if run.resolve().is_relative_to(results):
            raise UserError(f"OUTPUT holds results only. Choose a --workdir outside {output}.")
        job.drop_undecodable()
        # The config may name other images to learn from.
        noisy = None if resolved.data.noisy else sources.from_files(Path(source), job.files)
        resolved.data.noisy = resolved.data.noisy or source
        _conclude(training.train(resolved, run, noisy))
    print(f"Wrote {job.apply(dj.load(run, stage))} result(s) to {output}")
    if job.unreadable:
        raise UserError(
            f"{len(job.unreadable)} file(s) could not be read and have no result: {first_few(job.unreadable)}."
        )


def train(
    workdir: str,
    config: str | None,
    overrides: Overrides,
    distributed: bool,
    coordinator: str | None,
    hosts: int | None,
    host_id: int | None,
) -> None:
    resolved = _resolve(config, overrides)
    if not distributed and (coordinator, hosts, host_id) != (None, None, None):
        raise UserError("--coordinator, --hosts and --host_id are for several processes. Add --distributed.")
    from denoise_jax.hosts import is_lead, join, on_lead

    if distributed:
        join(coordinator, hosts, host_id)
        if not is_lead():
            logging.disable(logging.INFO)
    run = dj.train(resolved, workdir)
    on_lead(lambda: _conclude(run))
    on_lead(lambda: print(f"Model: {run.path}"))


def _conclude(run: "Run") -> None:
    print(f"Report: {run.report}")
    run.require_success()
    if assessment := run.assessment():
        print(_verdict(assessment))


def _verdict(assessment: dict[str, Any]) -> str:
    return (
        f"Verdict: {assessment['verdict']}. {assessment['reason']}\n"
        f"Estimated PSNR, without references: {assessment['estimated_psnr_before']:.1f} dB before, "
        f"{assessment['estimated_psnr_after']:.1f} dB after {assessment['kept_stage']}."
    )


def evaluate(noisy: str, clean: str, model: str, stage: str | None, json: bool) -> None:
    from denoise_jax import evaluation
    from denoise_jax.feed import sources

    pairs = sources.match(sources.open_source(noisy, "noisy", "test"), sources.open_source(clean, "clean", "test"))
    scores = evaluation.evaluate(dj.load(model, stage), pairs)
    if json:
        print(dumps(scores, indent=2))
        return
    print("   PSNR    SSIM   input PSNR  image")
    for row in [*scores["images"], {**scores, "name": f"mean of {len(scores['images'])}"}]:
        ssim = "     -" if row["ssim"] is None else f"{row['ssim']:.4f}"
        print(f"{row['psnr']:7.2f}  {ssim}  {row['input_psnr']:11.2f}  {row['name']}")
    print(*(f"{topic}: {rule}" for topic, rule in scores["protocol"].items()), sep="\n")


def inspect(run: str, json: bool) -> None:
    from denoise_jax.run_folder import Run

    summary = Run(run).summary()
    if json:
        print(dumps(summary, indent=2))
        return
    state = "finished" if summary["finished"] else "not finished"
    print(f"{run}: {summary['method']}, {state}, {summary['pictures']} picture(s), on {summary['devices']}")
    for stage in summary["stages"]:
        size = f", {stage['parameters']:,} parameters" if stage["finished"] else ""
        print(f"  {stage['name']}: step {stage['step']} of {stage['steps']}, {stage['seconds']:.0f} s{size}")
        if stage["metrics"]:
            print(f"    {_listed(stage['metrics'])}")
    for channel, noise in enumerate(summary.get("noise_model", ()), 1):
        print(f"Noise in channel {channel}: {_listed(noise)}")
    if summary["assessment"]:
        print(_verdict(summary["assessment"]))
    if summary["report"]:
        print(f"Report: {summary['report']}")


def _listed(numbers: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value:.5g}" for name, value in numbers.items())


def shard(source: str, destination: str, tile: int) -> None:
    from denoise_jax.feed.sources import tensorflow_module

    count, is_paired = tensorflow_module("shard", "shard").shard(source, Path(destination), tile)
    noisy, clean = (f"--config.data.{role}=tfds:{destination}" for role in ("noisy", "clean"))
    print(f"Wrote {count} tiles. Train with {noisy} {'' if is_paired else 'or '}{clean}")


def submit(benchmark: str, source: str, output: str, model: str, stage: str | None, overwrite: bool) -> None:
    from denoise_jax.submission import BENCHMARKS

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
