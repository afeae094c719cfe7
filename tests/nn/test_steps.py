import jax
import numpy as np
import pytest
from small_steps import KINDS, assert_alike, changes, make

from denoise_jax.nn.parallel import DEVICE_AXIS, compute_dtype


@pytest.mark.parametrize("kind", KINDS)
def test_accumulated_gradients_are_the_whole_batchs(kind):
    whole, in_parts = (changes(*make(kind, parts, batch_norm=False)) for parts in (1, 2))
    assert_alike(whole, in_parts, 1e-3)


def test_accumulation_holds_one_microbatchs_activations(monkeypatch):
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")  # Which keeps the loop that a CPU unrolls.

    def scratch_bytes(parts):
        step, state, batch = make("msfn", parts)
        batch = jax.tree.map(lambda x: x.repeat(8, axis=0)[None], batch)
        mapped = jax.jit(jax.vmap(lambda own: step(state, own, None), axis_name=DEVICE_AXIS))
        return mapped.lower(batch).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(8) < scratch_bytes(1) / 4


@pytest.mark.parametrize("kind", ["round", "msfn"])
def test_bfloat16_is_close_to_float32_and_keeps_the_state_in_float32(kind):
    exact, rough = (changes(*make(kind, precision=precision)) for precision in ("float32", "bfloat16"))
    assert_alike(exact, rough, 0.1)
    assert rough[0]["loss"].dtype == np.float32 and not np.array_equal(
        rough[1]["opt_state", 0], exact[1]["opt_state", 0]
    )


def test_bfloat16_is_the_default_on_accelerators_only(monkeypatch):
    assert compute_dtype("auto") == "float32"
    monkeypatch.setattr("jax.default_backend", lambda: "tpu")
    assert compute_dtype("auto") == "bfloat16"
