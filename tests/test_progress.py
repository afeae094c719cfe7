"""The observer and the cancel token."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
from jobs import assert_same_weights
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax import progress


class Recorder(dj.Observer):
    """Also holds the work up at the first advance of a task with `pause_in` in its name, until `go_on` is set."""

    def __init__(self, pause_in=None):
        self.begun, self.over, self.pause_in = [], [], pause_in
        self.paused, self.go_on = Event(), Event()

    def started(self, task):
        self.begun.append(task)

    def advanced(self, task):
        if self.pause_in and self.pause_in in task.name:
            self.paused.set()
            assert self.go_on.wait(60)

    def ended(self, task):
        self.over.append(task)


def cancel_from_another_thread(work, task_name):
    """The task that was cancelled."""
    observer, token = Recorder(task_name), dj.CancelToken()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work, observer=observer, cancel=token)
        outcome.add_done_callback(lambda _: observer.paused.set())
        observer.paused.wait()
        token.cancel()
        observer.go_on.set()
        with pytest.raises(dj.Cancelled):
            outcome.result()
    assert set(observer.over) == set(observer.begun) and task_name in observer.begun[-1].name
    return observer.begun[-1]


def test_a_survey_is_cancelled_before_anything_is_written(blind_config, tmp_path):
    task = cancel_from_another_thread(lambda **own: dj.train(blind_config(), tmp_path / "run", **own), "survey")
    assert (task.done, task.total) == (1, 3) and not (tmp_path / "run").exists()


def test_a_cancelled_training_saves_and_resumes_in_silence_with_no_signal_handler(
    paired_config, paired_run, tmp_path, capfd
):
    task = cancel_from_another_thread(lambda **own: dj.train(paired_config(), tmp_path, **own), "msfn")
    assert 0 < task.done < 10 and task.loss > 0
    handlers = []

    class Watcher(Recorder):
        def advanced(self, task):
            handlers.append([signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)])

    (observer := Watcher()).advanced(None)
    dj.train(paired_config(), tmp_path, observer=observer)
    assert all(during == handlers[0] for during in handlers) and len(handlers) > 10
    assert [row["step"] for row in dj.Run(tmp_path).metrics()].count(task.done) == 1
    assert_same_weights(tmp_path, paired_run)
    assert "%|" not in capfd.readouterr().err


def test_applying_is_cancelled_between_planes(grey_model):
    stack = np.stack([noisy_scene(seed) for seed in range(5)])
    task = cancel_from_another_thread(lambda **own: grey_model(stack, **own), "denoise")
    assert (task.done, task.total, task.unit) == (1, 5, "plane")


def test_bars_are_drawn_on_request(capsys):
    with progress.watched(dj.ProgressBars()), progress.task("round_1", 4, "step") as counter:
        counter.advance(4, loss=0.25)
    drawn = capsys.readouterr().err
    assert "round_1: 100%" in drawn and "loss=0.25" in drawn


def test_a_task_ends_when_the_body_of_its_loop_fails():
    observer = Recorder()
    with pytest.raises(ZeroDivisionError), progress.watched(observer):
        for number in (tracked := progress.track([1, 0, 2], "divide", "number")):
            assert tracked and 1 / number
    assert [(task.name, task.done) for task in observer.over] == [("divide", 1)]
