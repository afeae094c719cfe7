"""What keeps blind training honest: the checks, the verdict and what is delivered after each."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from pictures import noisy_scene, psnr, save_all, scene
from scipy.ndimage import gaussian_filter

import denoise_jax as dj
from denoise_jax.checks.contrast import contrast_lost
from denoise_jax.feed import sources
from denoise_jax.store import models
from denoise_jax.store.runs import Run
from gan2gan_jax import recipe
from gan2gan_jax.assess import verdict
from gan2gan_jax.assess.assessor import Assessor
from gan2gan_jax.noise.windows import Windows

RNG = np.random.default_rng


def test_lost_contrast_is_told_from_removed_noise_without_a_noise_model():
    clean = gaussian_filter(RNG(0).normal(0, 300, (8, 128, 128, 1)), 3, axes=(1, 2)) * (np.arange(128) > 64)[:, None]
    zeros = np.zeros(8, int)
    windows = Windows(clean + RNG(1).normal(0, 20, clean.shape), np.ones((8, 128, 128), bool), zeros, zeros, zeros)
    assert contrast_lost(windows.noisy, clean, windows.usable_patches) == pytest.approx(0, abs=0.03)
    assert contrast_lost(windows.noisy, 0.7 * clean, windows.usable_patches) == pytest.approx(0.3, abs=0.03)


def test_the_last_round_is_kept_unless_an_earlier_one_is_clearly_better():
    assert verdict.choose_round({"round_1": 0.3, "round_2": 0.20, "round_3": 0.21}) == "round_3"
    assert verdict.choose_round({"round_1": 0.3, "round_2": 0.20, "round_3": 0.26}) == "round_2"


@pytest.fixture(scope="module")
def assess(blind_config, blind_run, grey_folder):
    """Assess the blind run again, with some stages' exports, or the survey's model, changed."""
    own = recipe.plan(blind_config(), sources.open_source(str(grey_folder), "noisy"), None).assess.__self__
    results = {name: models.load(blind_run.model(name)).export for name in blind_run.stages}

    def again(change=None, stages=(), without=(), **tables):
        survey = replace(own.survey, model=own.survey.model.replace(**tables))
        changed = {name: change(export) if name in stages else export for name, export in results.items()}
        return Assessor(own.windows, survey).assess({name: changed[name] for name in changed if name not in without})

    again.model = own.survey.model
    return again


def spoil(export):
    params = export.variables["params"]
    trunk = {**params["trunk"], "Conv_5": jax.tree.map(lambda leaf: 0.6 * leaf, params["trunk"]["Conv_5"])}
    return replace(export, variables={"params": {**params, "trunk": trunk}})


def test_a_round_that_got_worse_is_passed_over(assess):
    assert assess(spoil, ["round_2"]).kept_stage == "round_1"


def test_adapting_that_did_harm_gives_the_pretrained_model(assess):
    outcome = assess(spoil, ["round_1", "round_2"])
    assert (outcome.verdict, outcome.kept_stage) == ("pretrained", "pretrained") and "Adapting" in outcome.reason


def test_a_generator_unlike_the_held_out_noise_gives_the_pretrained_model_or_without_one_fails(assess):
    outcome = assess(stds=assess.model.stds / 2)
    assert (outcome.verdict, outcome.kept_stage) == ("pretrained", "pretrained") and "times the real" in outcome.reason
    coarse = assess.model.mixing * np.float32([3] * 4 + [0.3] * 6)
    outcome = assess(mixing=coarse * 1.1, without=["pretrained"])
    assert outcome.verdict == "failed" and "The generated noise" in outcome.reason


def test_a_good_run_shows_the_spike_in_test_and_claims_no_psnr(command, blind_run):
    outcome = json.loads(command("inspect", blind_run.path, "--json")[1])["assessment"]
    assert (outcome["verdict"], outcome["kept_stage"]) == ("good", "round_2")
    page = blind_run.report.read_text()
    assert "Verdict: good" in page and "times the noise" in page and "PSNR" not in page
    assert outcome["channels"][0]["false_spots_per_megapixel"] < 30


def test_the_spike_in_test_tells_what_a_real_spot_keeps(blind_run, grey_model):
    told = {row["strength"]: row for row in blind_run.assessment()["channels"][0]["spots"]}
    centres = np.zeros((128, 128))
    centres[12::26, 12::26] = 2 * np.pi * 1.3**2
    spots, noisy = gaussian_filter(centres, 1.3), np.float32([noisy_scene(seed) for seed in range(3)]) / 255
    for strength in (2, 10):
        found = (grey_model(noisy + np.float32(strength * 15 / 255 * spots)) - grey_model(noisy)) * 255 / strength / 15
        assert told[strength]["peak"] == pytest.approx(found[:, centres > 0].mean(), abs=0.1)
    assert told[1]["integrated"] < 0.8 < told[10]["integrated"] < 1.1


def test_a_failed_run_writes_no_results(refusal, blind_run, grey_folder, tmp_path):
    run = Run(shutil.copytree(blind_run, tmp_path / "out_run"))
    run.save_assessment(replace(run.read_assessment(), verdict="failed", reason="It collapsed."))
    message = refusal("denoise", grey_folder, tmp_path / "out", "--config=gan2gan_tiny")
    assert "Training failed. It collapsed." in message and not (tmp_path / "out").exists()


def test_the_kept_round_is_the_runs_model(blind_run, tmp_path):
    run = Run(shutil.copytree(blind_run, tmp_path / "run"))
    run.save_assessment(replace(run.read_assessment(), kept_stage="round_1"))
    np.testing.assert_equal(dj.load(run).variables, dj.load(run, "round_1").variables)


@pytest.mark.parametrize("shape", [(20, 24), (100, 90)])
def test_too_little_to_learn_from_gives_the_pretrained_result(command, tmp_path, shape):
    source = save_all(tmp_path / "in", {"a.png": noisy_scene(0, shape)})
    status, printed, _ = command("denoise", source, tmp_path / "out")
    assert status == 0 and "Verdict: pretrained. There is too little to learn from" in printed
    result = dj.read_image(tmp_path / "out/a.png")
    assert psnr(result, dj.load("pretrained")(noisy_scene(0, shape))) > 55
    assert psnr(result, scene(0, shape)) > psnr(noisy_scene(0, shape), scene(0, shape)) + 3


def test_all_but_clean_images_are_said_to_be_so_and_come_back_all_but_unchanged(command, tmp_path):
    images = {f"{seed}.png": noisy_scene(seed, sigma=0.4) for seed in range(3)}
    status, printed, _ = command("denoise", save_all(tmp_path / "in", images), tmp_path / "out")
    assert status == 0 and "Verdict: little noise" in printed
    assert all(psnr(dj.read_image(tmp_path / "out" / name), image) > 48 for name, image in images.items())


def test_blind_training_never_opens_a_clean_image(tmp_path):
    save_all(tmp_path / "noisy", {"a.png": noisy_scene(0, (256, 256))})
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean/a.png").write_text("reading this would fail")
    config = dj.get_config("gan2gan_tiny")
    config.data.clean = str(tmp_path / "clean")
    plan = recipe.plan(config, sources.open_source(str(tmp_path), "noisy"), None)
    assert [list(loaded.pixels) for data in plan.datasets for loaded in data.sample] == [["noisy"]]


def test_blind_training_denoises_unseen_images_and_keeps_their_mean(grey_model):
    noisy, clean = noisy_scene(9), scene(9)
    result = grey_model(noisy)
    assert psnr(result, clean) > psnr(noisy, clean) + 12
    assert result.mean() == pytest.approx(noisy.mean(), abs=0.2)


@pytest.mark.parametrize("flag", ["patches.rule=gcbd", "wgan.cycle_weight=0", "rounds.widths=32,64"])
def test_a_setting_that_the_default_does_not_read_is_refused_by_name(refusal, grey_folder, tmp_path, flag):
    assert flag.partition("=")[0] in refusal("denoise", grey_folder, tmp_path / "out", f"--config.{flag}")
