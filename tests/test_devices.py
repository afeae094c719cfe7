import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
import small_steps
from jobs import finish, start
from small_steps import KINDS, assert_alike, changes, make

import denoise_jax as dj
from denoise_jax import devices
from denoise_jax.optimizers import muon
from denoise_jax.stage import DEVICE_AXIS, compute_dtype


def test_one_and_four_devices_make_the_same_update_with_shared_batch_norm():
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "4"}
    done = subprocess.run([sys.executable, small_steps.__file__], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == list(KINDS), done.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_accumulated_gradients_are_the_whole_batchs(kind):
    whole, in_parts = (changes(*make(kind, parts, batch_norm=False)) for parts in (1, 2))
    assert_alike(whole, in_parts, 1e-3)


def test_accumulation_holds_one_microbatchs_activations(monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")  # Which keeps the loop that a CPU unrolls.

    def scratch_bytes(parts):
        step, state, batch = make("msfn", parts)
        batch = {name: values.repeat(8, axis=0)[None] for name, values in batch.items()}
        mapped = jax.jit(jax.vmap(lambda own: step(state, own, None), axis_name=DEVICE_AXIS))
        return mapped.lower(batch).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(8) < scratch_bytes(1) / 4


@pytest.mark.parametrize("kind", ["round", "msfn"])
def test_bfloat16_is_close_to_float32_and_keeps_the_state_in_float32(kind):
    exact, rough = (changes(*make(kind, precision=precision)) for precision in ("float32", "bfloat16"))
    assert_alike(exact, rough, 0.1)
    assert rough[0]["loss"].dtype == np.float32 and not np.array_equal(rough[1]["optimizer"], exact[1]["optimizer"])


def test_bfloat16_is_the_default_on_accelerators_only(monkeypatch):
    assert compute_dtype("auto") == "float32"
    monkeypatch.setattr("jax.default_backend", lambda: "tpu")
    assert compute_dtype("auto") == "bfloat16"


def test_a_batch_that_does_not_divide_names_sizes_that_do(monkeypatch):
    monkeypatch.setattr("jax.device_count", lambda: 4)
    stage = SimpleNamespace(name="wgan", batch_size=6, batch_size_key="wgan.batch_size")
    with pytest.raises(dj.UserError, match=r"4 device\(s\)\. Set wgan.batch_size to 4 or 8"):
        devices.count_for(stage, 1)
    with pytest.raises(dj.UserError, match=r"in 3 microbatches\. Set wgan.batch_size to 12\."):
        devices.count_for(stage, 3)
    monkeypatch.setattr(devices, "_is_cpu_split", True)  # Cores that the user did not ask for are no reason to refuse.
    assert devices.count_for(stage, 1) == 3


def test_muon_orthogonalises_as_optaxs_does_even_a_gradient_of_low_rank():
    rng = np.random.default_rng(0)
    gradients = {name: rng.normal(size=(3, 3, 8, 16)).astype(np.float32) for name in "ab"}
    gradients |= {"wide": gradients["a"][:1, :1], "rank_one": np.ones((3, 3, 8, 16), np.float32), "bias": np.ones(3)}
    layouts = {name: optax.contrib.MuonDimensionNumbers((0, 1, 2), 3) for name in gradients} | {"bias": None}
    theirs = optax.contrib.muon(1.0, weight_decay=0.1, muon_weight_dimension_numbers=layouts, consistent_rms=0.2)
    ours, expected = (
        jax.jit(own.update)(gradients, own.init(gradients), gradients)[0] for own in (muon(1.0, 10, 0.1), theirs)
    )
    for name in gradients:
        np.testing.assert_allclose(ours[name], expected[name], atol=0.01, err_msg=name)


def test_each_core_is_a_device_by_default_and_msfns_eigendecompositions_do_not_hang_them(paired_config, tmp_path):
    config = paired_config()
    config.model.width, config.train.steps, config.train.optimizer = 64, 3, "adam"
    finish(start(config, tmp_path, JAX_NUM_CPU_DEVICES=None))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    assert dj.Run(tmp_path).summary()["devices"] == f"{min(4, cores)} x cpu"
