import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import small_steps
from jobs import finish, start
from small_steps import KINDS

import denoise_jax as dj
from denoise_jax.training import devices


def test_one_and_four_devices_make_the_same_update_with_shared_batch_norm():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4"}
    done = subprocess.run([sys.executable, small_steps.__file__], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == list(KINDS), done.stderr


def test_a_batch_that_does_not_divide_names_sizes_that_do(monkeypatch):
    monkeypatch.setattr("jax.device_count", lambda: 4)
    stage = SimpleNamespace(name="wgan", batch_size=6, batch_size_key="wgan.batch_size")
    with pytest.raises(dj.UserError, match=r"4 device\(s\)\. Set wgan.batch_size to 4 or 8"):
        devices.count_for(stage, 1)
    with pytest.raises(dj.UserError, match=r"in 3 microbatches\. Set wgan.batch_size to 12\."):
        devices.count_for(stage, 3)
    monkeypatch.setattr(
        "denoise_jax.nn.cores._is_split", True
    )  # Cores that the user did not ask for are no reason to refuse.
    assert devices.count_for(stage, 1) == 3


def test_each_core_is_a_device_by_default_and_msfns_eigendecompositions_do_not_hang_them(paired_config, tmp_path):
    config = paired_config()
    config.model.width, config.train.steps, config.train.optimizer = 64, 3, "adam"
    finish(start(config, tmp_path, JAX_NUM_CPU_DEVICES=None))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert dj.Run(tmp_path).summary()["devices"] == f"{min(4, cores)} x cpu"
    assert np.abs(dj.load(tmp_path).variables["params"]["feedback"]["output"]["kernel"]).max() > 0  # It starts at 0.
