"""What keeps blind training honest: bounds, clipping, means, the choice of round and the verdict."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from pictures import noisy_scene, psnr, save_all, scene
from scipy.ndimage import gaussian_filter
from surveys import survey

import denoise_jax as dj
from denoise_jax.feed import sources
from denoise_jax.feed.batch import Batch
from denoise_jax.store import models
from denoise_jax.store.runs import Run
from gan2gan_jax import recipe
from gan2gan_jax.assess import verdict
from gan2gan_jax.assess.estimates import choose_round
from gan2gan_jax.noise.bounds import confine
from gan2gan_jax.noise.fitted import FittedNoise
from gan2gan_jax.stages import teaching

RNG = np.random.default_rng


def bands(*levels, height=96, width=256):
    return np.repeat(np.array(levels, float), height)[:, None] * np.ones(width)


@pytest.mark.parametrize("room", [0.25, 1.0, 2.0, 6.0])
@pytest.mark.parametrize("side", [1, -1])
def test_confined_noise_keeps_its_mean_and_strength_and_stays_inside(room, side):
    noise = np.asarray(confine(RNG(0).normal(size=400_000), *(room, 50.0)[::side]))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.015)
    assert (side * noise).min() >= -room - 1e-6


def test_clipping_is_recognised_and_its_bias_known():
    clean = bands(10, 40, 80, 128, 170, 215, 245)
    noisy = np.rint(clean + RNG(0).normal(0, 25, clean.shape)).clip(0, 255).astype(np.uint8)
    found, span = survey(noisy)
    assert found.clipping.undone == (True, True)
    model, first = FittedNoise.from_surveys([found], 1), np.zeros(1, int)
    for rows, truth in ((slice(96), 10), (slice(-96, None), 245)):
        mean = found.candidates.examples[0].conversion.to_model(noisy[rows, :, None]).mean(keepdims=True)[None]
        bias = span * model.clipping_bias(mean, Batch(mean, None, first, first)).item()
        assert abs(noisy[rows].mean() - truth) > 5
        assert noisy[rows].mean() - bias == pytest.approx(truth, abs=1.5)


def test_the_zeros_of_photon_counts_are_not_taken_for_clipping():
    found, _ = survey(RNG(0).poisson(bands(0.7, 1.5, 4, 10, 50, 200, 400)).astype(np.uint16))
    assert found.clipping.shares[0] > 0.05
    assert found.clipping.undone == (False, False)


def test_training_undoes_clipping():
    clean = bands(10, 60, 128, 190, 245, height=64, width=192)
    noisy = np.rint(clean + RNG(0).normal(0, 25, clean.shape)).clip(0, 255).astype(np.uint8)
    config = dj.get_config("gan2gan_tiny")
    config.rounds.steps = (100, 300)
    result = dj.denoise(noisy, config)
    assert result[140:180].mean() == pytest.approx(noisy[140:180].mean(), abs=0.5)
    for rows in (slice(48), slice(-48, None)):
        assert abs((result - clean)[rows].mean()) < abs((noisy - clean)[rows].mean()) / 2


def test_dark_and_bright_parts_keep_their_means_whatever_the_weights(grey_model):
    noisy = (RNG(0).poisson(bands(15, 45)) * 4 / 255).astype(np.float32)
    variables = jax.tree.map(lambda leaf: leaf + 0.02 * (leaf.ndim == 1), grey_model.variables)
    result = grey_model.network.apply(variables, noisy[None, ..., None], np.zeros(1, int))[0, ..., 0]
    for rows in (slice(70), slice(-70, None)):
        assert result[rows].mean() == pytest.approx(noisy[rows].mean(), rel=0.003)


def test_a_picture_with_coarser_noise_than_the_rest_gets_its_own_grain_and_level():
    white = [100 + std * RNG(std).normal(size=(192, 192)) for std in (5, 6, 10, 12)]
    coarse = RNG(0).normal(size=(192, 192))
    coarse += gaussian_filter(coarse, 1)
    found, span = survey(*white, 100 + 20 * coarse / coarse.std())
    grains = found.strength.grains[..., 0]
    assert grains[-1, 0, 0] / grains[-1, -1, -1] > 1.3 * grains[0, 0, 0] / grains[0, -1, -1]
    level = (100 - found.candidates.examples[0].conversion.offset) / span
    stds = span * found.strength.at(np.full((5, 1), level), np.arange(5))[:, 0]
    np.testing.assert_allclose(stds, [5, 6, 10, 12, 20], rtol=0.1)


def test_a_teacher_gets_back_its_edges_but_not_the_noise_of_flat_parts():
    clean = 20.0 * (np.arange(48) >= 24) * np.ones((1, 48, 1))
    clean, (noise, other) = clean[..., None], RNG(0).normal(size=(2, 1, 48, 48, 1))
    blurred, strength = gaussian_filter(clean, 3, axes=2), np.ones_like(clean)
    restored = teaching.restore_edges(clean + noise, blurred, strength, other)
    restored = teaching.restore_texture(clean + noise, restored, strength, 0.35)
    assert np.square(restored - clean).mean() < np.square(blurred - clean).mean() / 3
    assert restored[:, :, :8].std() < 0.1


def test_the_last_round_is_kept_unless_an_earlier_one_is_clearly_better():
    assert choose_round({"round_1": 0.3, "round_2": 0.20, "round_3": 0.21}) == "round_3"
    assert choose_round({"round_1": 0.3, "round_2": 0.20, "round_3": 0.26}) == "round_2"


@pytest.fixture(scope="module")
def assess(blind_config, blind_run, grey_folder):
    """Assess the blind run again, with one stage's export changed."""
    plan = recipe.plan(blind_config(), sources.open_source(str(grey_folder), "noisy"), None)
    results = {name: models.load(blind_run.model(name)).export for name in blind_run.stages}
    return lambda name, change: plan.assess({**results, name: change(results[name])}).to_json()


def test_a_round_that_got_worse_is_passed_over(assess):
    def spoil(export):
        return replace(export, variables=jax.tree.map(lambda leaf: 1.6 * leaf, export.variables))

    assert assess("round_2", spoil)["kept_stage"] == "round_1"


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda kernel: 0.5 * kernel, "times the real"), (lambda kernel: np.full_like(kernel, 1.3 / 17), "spectrum")],
)
def test_a_generator_unlike_the_noise_is_caught(assess, change, cause):
    def spoil(export):
        params = export.extras["g1"]["params"]
        g1 = {"params": {**params, "filter": change(params["filter"])}}
        return replace(export, extras={**export.extras, "g1": g1})

    outcome = assess("wgan", spoil)
    assert outcome["verdict"] == "failed" and cause in outcome["reason"]


def test_a_noise_model_that_is_too_weak_for_the_pictures_is_doubted(assess):
    def spoil(export):
        tables = {**export.extras["tables"], "curves": export.extras["tables"]["curves"] / 2}
        return replace(export, extras={**export.extras, "tables": tables})

    assert assess("wgan", spoil)["verdict"] == "doubtful"


def test_the_worst_channel_speaks_for_the_run(blind_run):
    (fine,) = blind_run.assessment()["channels"]
    word, reason = verdict.judge([fine, {**fine, "generated_fixed_pattern": 0.9}])
    assert word == "failed" and reason.startswith("Channel 2: The noise generator collapsed")


def test_the_estimates_are_near_the_truth_and_shown(command, blind_run, grey_model):
    outcome = json.loads(command("inspect", blind_run.path, "--json")[1])["assessment"]
    before, after = (
        np.mean([psnr(change(noisy_scene(seed)), scene(seed)) for seed in range(3)])
        for change in (np.asarray, grey_model)
    )
    assert outcome["verdict"] == "good"
    assert outcome["estimated_psnr_before"] == pytest.approx(before, abs=0.5)
    assert outcome["estimated_psnr_after"] == pytest.approx(after, abs=3)
    assert "Verdict: good" in blind_run.report.read_text()


def test_a_failed_run_writes_no_results(refusal, blind_run, grey_folder, tmp_path):
    run = Run(shutil.copytree(blind_run, tmp_path / "out_run"))
    run.save_assessment(replace(run.read_assessment(), verdict="failed", reason="It collapsed."))
    assert "Training failed. It collapsed." in refusal(
        "denoise", grey_folder, tmp_path / "out", "--config=gan2gan_tiny"
    )
    assert not (tmp_path / "out").exists()


def test_the_kept_round_is_the_runs_model(blind_run, tmp_path):
    run = Run(shutil.copytree(blind_run, tmp_path / "run"))
    run.save_assessment(replace(run.read_assessment(), kept_stage="round_1"))
    np.testing.assert_equal(dj.load(run).variables, dj.load(run, "round_1").variables)


def test_one_pictures_fine_texture_is_not_taken_for_the_folders_noise():
    def photograph(seed):
        """A nearly noiseless sky that shades too much to pass as smooth, over rough ground."""
        rng = RNG(seed)
        sky = np.linspace(60, 200, 96)[:, None] + rng.normal(0, 0.5, (96, 192))
        return np.concatenate([sky, 128 + 60 * gaussian_filter(rng.normal(size=(96, 192)), 0.6)])

    gravel = 128 + RNG(9).normal(0, 14, (192, 192))
    gravel[:96] = np.linspace(60, 200, 96)[:, None] + RNG(8).normal(0, 0.5, (96, 192))
    found, span = survey(gravel, *(photograph(seed) for seed in range(5)))
    assert found.std * span < 2


def test_all_but_clean_images_are_said_to_be_so_and_come_back_all_but_unchanged(command, tmp_path):
    images = {f"{seed}.png": noisy_scene(seed, sigma=0.5) for seed in range(3)}
    source = save_all(tmp_path / "in", images)
    status, printed, errors = command("denoise", source, tmp_path / "out", "--config=gan2gan_tiny")
    assert status == 0 and "Verdict: little noise" in printed and "which is little" in errors
    assert all(psnr(dj.read_image(tmp_path / "out" / name), image) > 40 for name, image in images.items())


def test_blind_training_never_opens_a_clean_image(tmp_path):
    save_all(tmp_path / "noisy", {"a.png": noisy_scene(0)})
    (tmp_path / "clean").mkdir()
    (tmp_path / "clean/a.png").write_text("reading this would fail")
    config = dj.get_config("gan2gan_tiny")
    config.data.clean = str(tmp_path / "clean")
    plan = recipe.plan(config, sources.open_source(str(tmp_path), "noisy"), None)
    first, *later = (next(stage.batches(0)) for stage in plan.stages)
    assert [batch.clean for batch in (first.images, *later)] == [None] * 3


def test_blind_training_denoises_unseen_images_and_keeps_their_mean(grey_model):
    noisy, clean = noisy_scene(9), scene(9)
    result = grey_model(noisy)
    assert psnr(result, clean) > psnr(noisy, clean) + 3
    assert result.mean() == pytest.approx(noisy.mean(), abs=0.5)
