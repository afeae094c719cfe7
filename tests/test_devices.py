import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import small_steps
from small_steps import KINDS, assert_alike, changes, make

import denoise_jax as dj
from denoise_jax import devices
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
