import json
import shutil

import filelock
import jax
import numpy as np
import pytest
from jobs import flip_a_bit
from pictures import noisy_scene, save_all

import denoise_jax as dj


def test_every_stage_loads_by_name_as_plain_arrays(blind_run):
    assert blind_run.stages == ["pretrained", "wgan", "round_1", "round_2"]
    results = [dj.load(blind_run, stage)(noisy_scene(9)) for stage in blind_run.stages[1:]]
    assert len({result.tobytes() for result in results}) == 3
    np.testing.assert_array_equal(results[-1], dj.load(blind_run.model("round_2"))(noisy_scene(9)))
    assert all(type(leaf) is np.ndarray for leaf in jax.tree.leaves(dj.load(blind_run).variables))
    with pytest.raises(dj.UserError, match="wgan, round_1, round_2"):
        dj.load(blind_run, "round_9")


def test_a_run_refuses_another_config_other_data_and_a_second_job(blind_config, blind_run, grey_folder, tmp_path):
    config = blind_config()
    config.seed = 1
    with pytest.raises(dj.UserError, match="seed was 0, now 1"):
        dj.train(config, blind_run)
    config = blind_config()
    config.data.noisy = str(shutil.copytree(grey_folder, tmp_path / "moved"))
    assert dj.train(config, blind_run).summary()["finished"]
    with filelock.FileLock(blind_run.path / ".lock"), pytest.raises(dj.UserError, match="Another job"):
        dj.train(config, blind_run)
    save_all(tmp_path / "moved", {"0.png": noisy_scene(5)})
    with pytest.raises(dj.UserError, match="other data"):
        dj.train(config, blind_run)
    with pytest.raises(dj.UserError, match="not a run folder"):
        dj.train(config, tmp_path / "moved")


@pytest.mark.parametrize("damage", ["weights", "description", "missing", "newer"])
def test_a_damaged_or_newer_model_is_refused(blind_run, tmp_path, damage):
    folder = shutil.copytree(blind_run.model("round_2"), tmp_path / "model")
    description = json.loads((folder / "model.json").read_text())
    if damage == "weights":
        flip_a_bit(folder / "weights.npz")
    elif damage == "missing":
        (folder / "weights.npz").unlink()
    elif damage == "description":
        description["scaling"]["channels"][0]["span"] *= 2
    else:
        description["format"] += 1
    (folder / "model.json").write_text(json.dumps(description))
    with pytest.raises(dj.UserError, match="Upgrade" if damage == "newer" else "damaged"):
        dj.load(folder)
