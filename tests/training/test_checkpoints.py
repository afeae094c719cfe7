import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from jobs import flip_a_bit

import denoise_jax as dj
from denoise_jax.store.runs import saved_steps
from denoise_jax.training import checkpoints


def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_old_ones_are_pruned(tmp_path, caplog, monkeypatch):
    states = {
        step: {"weights": np.random.default_rng(step).random(4000), "count": np.int32(step)} for step in (1, 2, 3)
    }
    for step, state in states.items():
        checkpoints.save(tmp_path, step, state)
    assert saved_steps(tmp_path) == [2, 3]
    assert checkpoints.restore(tmp_path, states[1])[0] == 3
    flip_a_bit(max((path for path in (tmp_path / "3").rglob("*") if path.is_file()), key=lambda p: p.stat().st_size))
    monkeypatch.setattr(checkpoints.log, "handlers", [caplog.handler])
    step, state = checkpoints.restore(tmp_path, states[1])
    assert "is damaged" in caplog.text
    assert step == state["count"] == 2
    np.testing.assert_array_equal(state["weights"], states[2]["weights"])


def test_a_checkpoint_is_the_flax_tree_to_plain_orbax_and_serves_as_a_model(paired_run, colour_model):
    folder = paired_run.checkpoints("msfn") / "100"
    state = ocp.PyTreeCheckpointer().restore(folder)["state"]
    assert set(state) == {"params", "batch_stats", "opt_state"}
    for params in (state["params"]["denoiser"], dj.load(folder).variables["params"]):
        jax.tree.map(np.testing.assert_array_equal, params, colour_model.variables["params"])


def test_a_checkpoint_of_another_network_is_refused_and_not_taken_for_damage(tmp_path):
    checkpoints.save(tmp_path, 1, {"kernel": np.ones((2, 3))})
    with pytest.raises(dj.UserError, match="kernel is missing or has another shape"):
        checkpoints.restore(tmp_path, {"kernel": np.ones((3, 2))})
