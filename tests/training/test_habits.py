"""Watching a validation score, extending a run, and starting from a run's config."""

import json
import shutil

import numpy as np
import pytest
from jobs import assert_same_weights
from pictures import noisy_scene, save_all, scene

import denoise_jax as dj
from denoise_jax.training import validation


def scores(run, stage):
    return {
        row["step"]: row["validation_psnr"]
        for row in run.metrics()
        if row["stage"] == stage and "validation_psnr" in row
    }


@pytest.fixture
def finished(paired_run, tmp_path):
    return dj.Run(shutil.copytree(paired_run, tmp_path / "run"))


def test_msfn_keeps_its_best_model_beside_its_last(paired_config, paired_run, colour_pairs, tmp_path, monkeypatch):

    config, score, penalties = paired_config(), validation.Validation.score, iter([0, 0, 0, 5, 5])
    config.data.validation, config.validations = str(colour_pairs), 5

    def worse_at_the_end(self, model):
        own = score(self, model)
        return {**own, "validation_psnr": own["validation_psnr"] - next(penalties)}

    monkeypatch.setattr(validation.Validation, "score", worse_at_the_end)
    run = dj.train(config, tmp_path)
    logged, pairs = (
        scores(run, "msfn"),
        [(colour_pairs / f"noisy/{at}.png", colour_pairs / f"clean/{at}.png") for at in range(3)],
    )
    assert list(logged) == [20, 40, 60, 80, 100]
    assert dj.evaluate(dj.load(run, "best"), pairs)["psnr"] == pytest.approx(max(logged.values()))
    assert dj.evaluate(dj.load(run), pairs)["psnr"] == pytest.approx(logged[100] + 5)
    assert_same_weights(run, paired_run)
    assert "validation_psnr" in run.report.read_text()
    assert any(b"validation_psnr" in path.read_bytes() for path in (run.tensorboard / "msfn").iterdir())


def test_a_blind_run_only_logs_the_score(blind_config, blind_run, colour_pairs, tmp_path):
    config = blind_config()
    config.data.validation, config.validations = str(colour_pairs), 2
    with pytest.raises(dj.UserError, match="one is grey"):
        dj.train(config, tmp_path / "run")
    config.data.validation = str(save_all(tmp_path / "clean", {"a.png": scene(7)}))
    run = dj.train(config, tmp_path / "run")
    assert [list(scores(run, stage)) for stage in run.stages] == [[0], [], [5, 10], [5, 10]]
    assert scores(run, "round_2")[10] > 30 and not run.model("best").exists()
    assert_same_weights(run, blind_run)
    assert run.assessment() == blind_run.assessment()


def test_evaluate_adds_seeded_noise(command, refusal, tmp_path):
    clean = save_all(tmp_path / "clean", {f"{seed}.png": scene(seed) for seed in range(2)})
    arguments = ("evaluate", clean, "--model=pretrained", "--json")
    first, again, other = (
        json.loads(command(*arguments, "--noise=gaussian", "--level=20", *seed)[1]) for seed in ((), (), ["--seed=1"])
    )
    assert first == again != other and first["input_psnr"] == pytest.approx(20 * np.log10(255 / 20), abs=0.1)
    assert first["psnr"] > first["input_psnr"] + 10
    assert "--level=30" in refusal(*arguments) and "CLEAN alone" in refusal(*arguments, clean, "--level=3")


def test_a_finished_run_is_extended_and_keeps_the_model_it_had(command, refusal, finished, paired_run):
    workdir = f"--workdir={finished.path}"
    assert "can only grow" in refusal("train", workdir, "--config.train.steps=50")
    assert "seed was 0" in refusal("train", workdir, "--config.train.steps=150", "--config.seed=1")
    status, _, errors = command("train", workdir, "--config.train.steps=150")
    assert status == 0 and "Resuming msfn at step 100 of 150" in errors
    assert finished.summary()["stages"][0]["step"] == 150 and "150 steps" in finished.report.read_text()
    noisy = noisy_scene(0, colours=3)
    np.testing.assert_array_equal(dj.load(finished, "msfn_at_100")(noisy), dj.load(paired_run)(noisy))
    assert (dj.load(finished)(noisy) != dj.load(paired_run)(noisy)).any()

    shutil.rmtree(finished.checkpoints("msfn"))
    assert "last checkpoint" in refusal("train", workdir, "--config.effort=2") and finished.is_complete
    rows = [line.split() for line in command("inspect", finished.path, paired_run.path)[1].splitlines()]
    assert ["train.steps", "150", "100"] in rows and not any("seed" in row for row in rows)
    assert len(json.loads(command("inspect", finished.path, paired_run.path, "--json")[1])) == 2


def test_a_blind_run_gets_a_longer_round_and_a_further_one(command, blind_run, tmp_path):
    run = dj.Run(shutil.copytree(blind_run, tmp_path / "run"))
    assert command("train", f"--workdir={run.path}", "--config.rounds.steps=10,30,4")[0] == 0
    assert [stage["step"] for stage in run.summary()["stages"]] == [0, 8, 10, 30, 4]
    assert "round_3" in run.assessment()["risks"] and run.assessment()["verdict"] == "good"


def test_a_runs_config_serves_again_from_any_directory(
    command, paired_config, paired_run, colour_pairs, tmp_path, monkeypatch
):
    class Stopper(dj.Observer):
        def advanced(self, task):
            if task.unit == "step":
                token.cancel()

    config, token = paired_config(), dj.CancelToken()
    monkeypatch.chdir(colour_pairs)
    config.data.noisy, config.data.clean = "noisy", "clean"
    with pytest.raises(dj.Cancelled):
        dj.train(config, tmp_path / "msfn", observer=Stopper(), cancel=token)
    monkeypatch.chdir(tmp_path)
    assert "Resuming" in command("train", "--workdir=msfn")[2]
    assert_same_weights("msfn", paired_run)
    assert dj.get_config("./msfn").to_dict() == paired_config().to_dict()
    printed = command("configs", "--config=msfn/run.json", "--config.seed=4")[1]
    assert "seed = 4\n" in printed and "model.width = 16\n" in printed
    assert "model.width = 8\n" in command("configs", "msfn", "--config.model.width=8")[1]
