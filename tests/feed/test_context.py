"""Training on stacks: both feeders and shards give the same crops of the planes beside an example."""

import numpy as np
import pytest
import skimage.data
import tifffile
from pictures import psnr, texture

import denoise_jax as dj
from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset

RNG = np.random.default_rng


def save(path, pixels, axes="TYX"):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, np.float32(pixels), ome=True, metadata={"axes": axes}, photometric="minisblack")
    return path


def first_batch(source, **settings):
    config = dj.get_config()
    config.data.update(settings)
    data = Dataset(examples.noisy_examples(sources.open_source(str(source), "noisy")), config, context=2)
    return data, next(data.batches("test", 0, 24, 32, transpose=True))


@pytest.mark.parametrize("way", ["memory", "sampled", "tfdata", "shard"])
def test_a_crop_comes_with_the_same_crop_of_its_neighbours(way, tmp_path, command):
    picture = RNG(0).normal(100, 9, (2, 300, 280))
    source = save(tmp_path / "a.tif", picture + np.arange(9)[:, None, None, None], "TCYX")
    if way == "shard":
        assert command("shard", source, tmp_path / "tiles", "--tile=160")[0] == 0
        source = f"tfds:{tmp_path / 'tiles'}"
    data, batch = first_batch(source, **{"sampled": {"memory_mb": 3}, "tfdata": {"feeder": "tfdata"}}.get(way, {}))
    spans = np.array([scale.span for scale in data.scaling.channels])[batch.channel]
    offsets = (batch.context.planes - batch.noisy[:, None]) * spans[:, None, None, None, None]
    expected = np.array([-1, 1, -2, 2]) * (batch.context.distance > 0)
    np.testing.assert_allclose(offsets, np.broadcast_to(expected[..., None, None, None], offsets.shape), atol=1e-3)
    np.testing.assert_array_equal(batch.context.distance, abs(expected))
    assert 0.4 < np.mean(expected != 0) < 1 and len(data.scaling.channels) == 2


def test_the_feeders_give_the_same_batches(tmp_path):
    source = save(tmp_path / "a.tif", RNG(0).normal(100, 9, (6, 60, 70)))
    (_, one), (_, other) = (first_batch(source, feeder=feeder) for feeder in ("memory", "tfdata"))
    np.testing.assert_array_equal(one.context.planes, other.context.planes)


@pytest.fixture(scope="module")
def movies(tmp_path_factory):
    folder, clean = tmp_path_factory.mktemp("movies"), np.tile(texture(0), (7, 1, 1)) / 255
    save(folder / "noisy/a.tif", clean + RNG(0).normal(0, 0.1, clean.shape))
    save(folder / "clean/a.tif", clean)
    return folder, dj.read_image(folder / "noisy/a.tif"), 255 * clean


def test_msfn_learns_to_use_paired_stacks_and_still_denoises_one_plane(movies, tmp_path):
    folder, noisy, clean = movies
    config = dj.get_config("msfn_tiny")
    config.data.noisy, config.data.clean = str(folder / "noisy"), str(folder / "clean")
    config.context, config.train.steps = 2, 200
    run = dj.train(config, tmp_path)
    result, alone = (255 * dj.load(run, context=context)(noisy) for context in (None, 0))
    assert psnr(result, clean) > psnr(alone, clean) + 1 and psnr(alone, clean) > psnr(255 * noisy, clean) + 3


def test_the_default_says_what_it_chose_shows_a_side_view_and_serves_shorter_stacks(movies, command, tmp_path):
    folder, noisy, clean = movies
    status, _, said = command("denoise", folder / "noisy", tmp_path / "out", "--config=gan2gan_tiny")
    assert status == 0 and "Learning with context: 3 plane(s) along t on each side for a.tif" in said
    page = (tmp_path / "out_run/report.html").read_text()
    assert "from the side (x against t)" in page and "3 plane(s) along t" in page
    (found,) = dj.Run(tmp_path / "out_run").record()["noise_model"]
    assert found["std"] == pytest.approx(0.1, rel=0.05)  # Though no part of the picture is flat.
    assert psnr(255 * tifffile.imread(tmp_path / "out/a.tif"), clean) > psnr(255 * noisy, clean) + 5

    # On a photograph. On even texture, whether two planes do better than one depends on the seed.
    model, clean = dj.load(tmp_path / "out_run"), skimage.data.camera()[100:228, 200:328]
    noisy = (clean / 255 + RNG(1).normal(0, 0.1, noisy.shape)).astype(np.float32)
    results = (model(noisy, "TYX"), model(noisy[:2], "TYX"), model(noisy[0]))
    whole, two, one = (psnr(255 * own, clean) for own in results)
    assert whole - 2 > two > one > psnr(255 * noisy, clean) + 5
