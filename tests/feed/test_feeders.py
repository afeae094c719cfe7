import importlib.util
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from pictures import noisy_scene, psnr, save_all, scene

import denoise_jax as dj
from denoise_jax.feed import examples, sources, visits
from denoise_jax.feed.dataset import Dataset


def dataset(noisy, clean=None, feeder="memory", memory_mb=400):
    config = dj.get_config("msfn_tiny")
    config.data.update(feeder=feeder, memory_mb=memory_mb)
    opened = sources.open_source(str(noisy), "noisy")
    return Dataset(examples.paired_examples(opened, str(clean)) if clean else examples.noisy_examples(opened), config)


def take(data, start, count):
    return list(itertools.islice(data.batches("test", start, 4, 32, transpose=True), count))


@pytest.fixture
def deep_pairs(tmp_path):
    """16-bit pairs whose noisy pictures are the clean ones plus one, which 8 bits cannot tell apart."""
    clean = {f"{seed}.png": noisy_scene(seed, (70, 90), 3).astype(np.uint16) * 256 for seed in range(3)}
    save_all(tmp_path / "pairs/noisy", {name: image + 1 for name, image in clean.items()})
    save_all(tmp_path / "pairs/clean", clean)
    return tmp_path / "pairs"


def assert_aligned_at_full_depth(data):
    batch = take(data, 0, 1)[0]
    np.testing.assert_allclose((batch.noisy - batch.clean) * data.scaling.channels[0].span * 65535, 1, atol=0.02)


def test_both_feeders_give_the_same_batches_and_resume_exactly(deep_pairs):
    memory, streamed = (dataset(deep_pairs, deep_pairs, feeder) for feeder in ("memory", "tfdata"))
    batches = take(memory, 0, 5)
    assert not np.array_equal(batches[0].noisy, batches[1].noisy)
    jax.tree.map(np.testing.assert_array_equal, take(streamed, 0, 5), batches)
    for data in (memory, streamed):
        jax.tree.map(np.testing.assert_array_equal, take(data, 3, 2), batches[3:])
    assert_aligned_at_full_depth(streamed)


@pytest.mark.parametrize("feeder", ["memory", "tfdata"])
def test_hosts_split_each_batch_between_them(deep_pairs, feeder, monkeypatch):
    data = dataset(deep_pairs, deep_pairs, feeder)
    whole, shares = take(data, 2, 2)[1], []
    monkeypatch.setattr("jax.process_count", lambda: 2)
    for host in range(2):
        monkeypatch.setattr("jax.process_index", lambda host=host: host)
        shares.append(take(data, 2, 2)[1].noisy)
    np.testing.assert_array_equal(np.concatenate(shares), whole.noisy)


def test_a_set_larger_than_memory_is_sampled_or_streamed(tmp_path):
    save_all(
        tmp_path, {f"{seed}.tif": np.roll(noisy_scene(0, (300, 300)), seed).astype(np.float32) for seed in range(16)}
    )
    for feeder in ("memory", "tfdata"):
        data = dataset(tmp_path, feeder=feeder, memory_mb=1)
        assert sum(picture.pixels["noisy"].nbytes for picture in data.sample) <= 2**20
        seen = {int(example) for batch in take(data, 0, 30) for example in batch.example}
        assert len(seen) == (16 if feeder == "tfdata" else len(data.sample))


def test_synthetic_noise_is_fresh_and_spans_its_range(colour_pairs):
    config = dj.get_config("msfn_tiny")
    config.data.noise.update(level=10.0, max_level=50.0)
    clean = examples.clean_examples(str(colour_pairs))
    data = Dataset(clean, config, examples.SyntheticNoise.for_examples(config.data.noise, clean))
    noise = np.concatenate([batch.noisy - batch.clean for batch in take(data, 0, 20)])
    levels = noise.std(axis=(1, 2, 3)) * data.scaling.channels[0].span * 255
    assert 9 < levels.min() < 14 and 46 < levels.max() < 53


def test_pairs_are_checked_before_training(tmp_path):
    noisy = save_all(tmp_path / "n", {"a.png": noisy_scene(0), "b.png": noisy_scene(1)})
    clean = save_all(tmp_path / "c", {"a.tif": scene(0)})
    with pytest.raises(dj.UserError, match=r"No clean partner for .*b\.png"):
        dataset(noisy, clean)
    save_all(clean, {"b.png": scene(1, (64, 128))})
    with pytest.raises(dj.UserError, match=r"b\.png is 128x128 grey but .*b\.png is 128x64"):
        dataset(noisy, clean)
    with pytest.raises(dj.UserError, match="its own reference"):
        dataset(noisy, noisy)


def test_large_planes_are_decoded_once_a_visit_and_resume_exactly(deep_pairs, monkeypatch):
    monkeypatch.setattr(visits, "DECODED_PIXELS", 70 * 90 // 4)  # Visits of 16 steps.
    data, decoded = dataset(deep_pairs, deep_pairs, "tfdata", memory_mb=0), []
    decode = data._decode
    monkeypatch.setattr(data, "_decode", lambda index: decoded.append(index) or decode(index))
    batches = take(data, 0, 64)
    assert len(decoded) <= 4 * 7 and {int(own) for batch in batches for own in batch.example} == {0, 1, 2}
    assert len({batch.noisy[0].tobytes() for batch in batches}) > 60
    jax.tree.map(np.testing.assert_array_equal, take(data, 21, 20), batches[21:41])
    monkeypatch.setattr("jax.process_count", lambda: 2)
    monkeypatch.setattr("jax.process_index", lambda: 1)
    np.testing.assert_array_equal(take(data, 30, 1)[0].noisy, batches[30].noisy[2:])


def test_a_file_that_fails_in_mid_stream_is_named(deep_pairs):
    data = dataset(deep_pairs, deep_pairs, "tfdata", memory_mb=0)
    first = int(take(data, 0, 1)[0].example[0])
    (deep_pairs / f"noisy/{(first + 1) % 3}.png").write_text("gone bad")
    with pytest.raises(dj.UserError, match=r"\d\.png cannot be read"):
        take(data, 0, 20)


def test_without_tensorflow_the_message_names_the_extra_and_the_field(refusal, grey_folder, tmp_path, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *rest: None if name == "tensorflow" else find_spec(name, *rest)
    )
    message = refusal("train", "--config=gan2gan_paper", f"--config.data.noisy={grey_folder}", f"--workdir={tmp_path}")
    assert "[tfdata]" in message and "data.feeder=memory" in message


def test_sharded_pairs_keep_their_depth_and_train(command, refusal, deep_pairs, tmp_path):
    status, printed, _ = command("shard", deep_pairs, tmp_path / "tiles", "--tile=48")
    assert status == 0 and "12 tiles" in printed
    source = f"tfds:{tmp_path / 'tiles'}"
    data = dataset(source, source, "tfdata")
    assert_aligned_at_full_depth(data)
    np.testing.assert_array_equal(data.examples[3].clean.read(), dj.read_image(deep_pairs / "clean/0.png")[-48:, -48:])
    flags = [f"--config.data.{role}={source}" for role in ("noisy", "clean")]
    command("train", "--config=msfn_tiny", "--config.data.feeder=tfdata", f"--workdir={tmp_path / 'run'}", *flags)
    trained = dj.Run(tmp_path / "run")
    assert trained.record()["pictures"] == 12 and dj.load(trained).scaling == data.scaling
    clean = data.examples[3].clean.read()  # These pairs teach that there is next to nothing to remove.
    assert psnr(dj.load(trained)(clean + 1) / 257, clean / 257) > 45
    assert "already holds data" in refusal("shard", deep_pairs, tmp_path / "tiles")


def test_sharded_stacks_keep_their_channels_and_serve_either_role(command, tmp_path):
    dj.write_image(tmp_path / "in/a.tif", np.stack([noisy_scene(0), noisy_scene(1)]).astype(np.float32), "CYX")
    assert command("shard", tmp_path / "in", tmp_path / "tiles", "--tile=64")[0] == 0
    for role in ("noisy", "clean"):
        planes = sources.planes(sources.open_source(f"tfds:{tmp_path / 'tiles'}", role))
        assert [plane.channel for plane in planes] == [(0, 2)] * 4 + [(1, 2)] * 4
        np.testing.assert_array_equal(planes[4].read()[..., 0], noisy_scene(1)[:64, :64])


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
def test_div2k_from_the_tfds_catalogue(tmp_path, monkeypatch, file_format):
    """TFDS's own builder, with a replica in place of the download."""
    from denoise_jax.feed.tensorflow_setup import tfds

    pictures = {f"000{seed}.png": scene(seed, (40 + 8 * seed, 48), 3) for seed in (1, 2)}
    for split in ("train", "valid"):
        save_all(tmp_path / f"{split}_hr_url/DIV2K_{split}_HR", pictures)
        small = {name.replace(".", "x2."): image[::2, ::2] for name, image in pictures.items()}
        save_all(tmp_path / f"{split}_lr_url/DIV2K_{split}_LR_bicubic/X2", small)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(
        tfds.download.DownloadManager, "download_and_extract", lambda _, urls: {key: tmp_path / key for key in urls}
    )
    if file_format == "array_record":
        pytest.importorskip("array_record")
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        tfds.builder("div2k", file_format=file_format).download_and_prepare(download_config=offline)
    read = sorted((example.clean.read() for example in examples.clean_examples("tfds:div2k")), key=len)
    np.testing.assert_equal(read, list(pictures.values()))


def test_plain_pictures_beside_a_stack_of_another_type_keep_a_channel_and_a_range_of_their_own(tmp_path):
    stack = np.stack([noisy_scene(seed) for seed in range(4)]).reshape(2, 2, *scene(0).shape).astype(np.uint16) * 16
    dj.write_image(tmp_path / "stack.tif", stack, axes="ZCYX")
    dj.write_image(tmp_path / "plain.png", noisy_scene(4))
    data = dataset(tmp_path)
    assert [picture.conversion.index for picture in data.sample] == [0, 1, 2, 1, 2]
    assert not any(picture.conversion.remarks for picture in data.sample)


def test_of_processes_that_share_a_folder_one_prepares_a_set(tmp_path, monkeypatch):
    from denoise_jax.feed import tfds

    class Builder:
        data_dir, prepared = str(tmp_path / "set/1.0.0"), ()

        def is_prepared(self):
            return bool(Builder.prepared)

        def download_and_prepare(self, download_config):
            time.sleep(0.2)
            Builder.prepared += (self,)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(tfds._prepare, [Builder() for _ in range(3)]))
    assert len(Builder.prepared) == 1

    # In a bucket, the others wait for the first.
    Builder.data_dir, Builder.prepared = "gs://lab/set", ()
    monkeypatch.setattr("jax.process_index", lambda: 1)
    monkeypatch.setattr(tfds.time, "sleep", lambda seconds: setattr(Builder, "prepared", ("by the first",)))
    tfds._prepare(Builder())
    assert Builder.prepared == ("by the first",)
