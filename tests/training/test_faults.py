"""Signals and kills. `KILLS=12 pytest tests/training -k killed` kills a run of each method twelve times."""

import os
import signal

import numpy as np
import pytest
from jobs import assert_same_weights, finish, start, wait_until
from pictures import noisy_scene, psnr

import denoise_jax as dj
from denoise_jax import progress
from denoise_jax.cli import signals
from denoise_jax.store.runs import saved_steps

KILLS = int(os.environ.get("KILLS", "0"))


def kill_points(stages, count):
    """(stage, step, kind) in the order they come. The first is in mid-save, and the next are between stages."""
    rng = np.random.default_rng(count)
    points = [(at, stages[at]["steps"], "between") for at in range(len(stages) - 1) if stages[at]["steps"]][
        -max(1, count // 6) :
    ]
    steps = [(at, step) for at, stage in enumerate(stages) for step in range(1, stage["steps"] * 3 // 4)]
    for number, chosen in enumerate(rng.choice(len(steps), count - len(points), replace=False)):
        points.append((*steps[chosen], ("saving", "stepping")[number % 2]))
    return [(stages[at]["name"], step, kind) for at, step, kind in sorted(points)]


def is_saving(run):
    return any(not path.name.isdigit() for stage in run.path.glob("checkpoints/*") for path in stage.iterdir())


def freeze(job):
    job.send_signal(signal.SIGSTOP)
    os.waitpid(job.pid, os.WUNTRACED)


def is_frozen_in_mid_save(job, run):
    """The save may have ended since it was seen."""
    freeze(job)
    if is_saving(run):
        return True
    job.send_signal(signal.SIGCONT)
    return False


def kill_at(job, run, stage, step, kind):
    log = run.path / "metrics.jsonl"
    before = log.stat().st_mtime_ns if log.exists() else 0
    wait_until(lambda: log.exists() and log.stat().st_mtime_ns != before, job)
    wait_until(lambda: any(row["stage"] == stage and row["step"] >= step for row in run.metrics()), job)
    if kind == "between":
        wait_until(lambda: run.is_finished(stage), job)
    elif kind == "saving":
        wait_until(lambda: is_saving(run) and is_frozen_in_mid_save(job, run), job)
    job.kill()
    finish(job, -signal.SIGKILL)


@pytest.mark.parametrize(("method", "count"), [("blind", KILLS or 3), ("paired", KILLS or 1)])
def test_a_run_that_is_killed_resumes_to_the_same_weights(request, tmp_path, method, count):
    config, unbroken = request.getfixturevalue(f"{method}_config")(), request.getfixturevalue(f"{method}_run")
    run, torn_saves = dj.Run(tmp_path), 0
    config.checkpoint_seconds = 0.0
    for point in kill_points(unbroken.record()["stages"], count):
        kill_at(start(config, tmp_path), run, *point)
        torn_saves += is_saving(run)
    assert torn_saves
    config.checkpoint_seconds = 60.0
    dj.train(config, tmp_path)
    assert_same_weights(run, unbroken)
    without_times = [[{**row, "seconds": 0} for row in one.metrics()] for one in (run, unbroken)]
    assert without_times[0] == without_times[1]
    assert not is_saving(run) and not list(tmp_path.rglob("*.partial"))
    assert all(len(saved_steps(run.checkpoints(stage))) <= 2 for stage in run.stages)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_at_once_and_the_run_resumes(command, paired_config, paired_run, tmp_path, monkeypatch, number):
    log_metrics = dj.Run.log_metrics

    def log_and_signal(run, row):
        log_metrics(run, row)
        if row["step"] == 20:
            signal.raise_signal(number)

    config = paired_config()
    sources = (f"--config.data.noisy={config.data.noisy}", f"--config.data.clean={config.data.clean}")
    arguments, before = ("train", "--config=msfn_tiny", f"--workdir={tmp_path}", *sources), signal.getsignal(number)
    with monkeypatch.context() as patch:
        patch.setattr(dj.Run, "log_metrics", log_and_signal)
        status, _, errors = command(*arguments)
    assert status == 128 + number and "Saved msfn at step 21 of 100" in errors
    assert signal.getsignal(number) == before
    status, _, errors = command(*arguments)
    assert status == 0 and "Resuming msfn at step 21" in errors
    assert_same_weights(tmp_path, paired_run)


def test_only_a_second_ctrl_c_stops_before_the_save():
    reached = []
    with (
        pytest.raises(signals.Interrupted),
        signals.cancelled_by_signals() as token,
        progress.watched(cancel=token),
        progress.deferred(),
    ):
        for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
            reached.append(number)
    assert reached == [signal.SIGTERM] * 2


def test_a_running_job_can_be_read_but_not_joined_and_resumes_on_other_devices(paired_config, paired_run, tmp_path):
    config, run, noisy = paired_config(), dj.Run(tmp_path), noisy_scene(9, colours=3)
    config.checkpoint_seconds = 0.0
    job = start(config, tmp_path, JAX_NUM_CPU_DEVICES="2")
    try:
        wait_until(lambda: len(run.metrics()) >= 5, job)
        freeze(job)
        files = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        assert psnr(dj.load(run)(noisy), noisy) < 60
        assert "not finished, on 2 x" in run._repr_html_()
        assert files == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
        with pytest.raises(dj.UserError, match="Another job"):
            dj.train(config, tmp_path)
    finally:
        job.terminate()
        job.send_signal(signal.SIGCONT)
    assert "stopped by SIGTERM" in finish(job, 143)[1]
    config.checkpoint_seconds = 60.0
    dj.train(config, tmp_path)
    assert psnr(dj.load(run)(noisy), dj.load(paired_run)(noisy)) > 38
