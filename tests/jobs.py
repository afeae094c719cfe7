"""Training in processes of its own, as a scheduler runs it."""

import os
import subprocess
import sys
import time

import jax
import numpy as np

import denoise_jax as dj
from denoise_jax.config import flatten

PATIENCE_SECONDS = 300


def start(config, workdir, *flags, **environment):
    """`config` is a tiny preset with changes."""
    preset = f"{config.method}_tiny"
    before = flatten(dj.get_config(preset))
    changes = [f"--config.{key}={value}" for key, value in flatten(config).items() if value != before[key]]
    return launch("train", f"--config={preset}", f"--workdir={workdir}", *changes, *flags, **environment)


def launch(*arguments, **environment):
    variables = {name: value for name, value in {**os.environ, **environment}.items() if value is not None}
    command = [sys.executable, "-m", "denoise_jax", *arguments]
    return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(job, status=0):
    """Wait for the job's end, and return its standard output and standard error."""
    try:
        printed, errors = job.communicate(timeout=PATIENCE_SECONDS)
    finally:
        job.kill()
    assert job.returncode == status, errors
    return printed, errors


def wait_until(condition, job):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if job.poll() is not None or time.monotonic() > deadline:
            job.kill()
            raise AssertionError(f"The job ended or hung first: {job.communicate()[1]}")
        time.sleep(0.002)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def assert_same_weights(run, other):
    jax.tree.map(np.testing.assert_array_equal, dj.load(run).variables, dj.load(other).variables)
