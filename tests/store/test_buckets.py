"""gs://, against a stand-in in memory."""

from pathlib import Path

import numpy as np
import pytest
from etils.epath import backend, gpath
from fsspec.implementations.memory import MemoryFileSystem
from jobs import assert_same_weights
from pictures import noisy_scene

import denoise_jax as dj
from denoise_jax import remote
from denoise_jax.feed import sources


class Bucket(MemoryFileSystem):
    """As in a bucket, folders are only the beginnings of names, and objects have a time."""

    cachable = False

    def __init__(self):
        super().__init__()
        self.store, self.pseudo_dirs, self.writes_left = {}, [""], np.inf

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("gs://"))

    def info(self, path, **options):
        return {**(own := super().info(path, **options)), "mtime": own.get("created")}

    def _open(self, path, mode="rb", **options):
        self.writes_left -= "w" in mode
        if self.writes_left < 0:
            raise ConnectionError("preempted")
        return super()._open(path, mode, **options)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    own, real = Bucket(), backend.fsspec_backend._get_filesystem
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda name: own if name == "gcs" else real(name))
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    assert gpath.PosixGPath("gs://lab")._backend.fs("gs://lab") is own  # Nothing may reach for a real bucket.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return own


def upload(folder, address):
    remote.push(address, folder, remote.file_names(folder))


def test_a_run_and_its_data_live_in_a_bucket(command, bucket, paired_config, paired_run, colour_pairs):
    upload(colour_pairs, "gs://lab/pairs")
    config = paired_config()
    config.data.noisy, config.data.clean, config.checkpoint_seconds = "gs://lab/pairs/noisy", "gs://lab/pairs/clean", 0
    bucket.writes_left = 40
    with pytest.raises(dj.UserError, match=r"Cannot reach gs://lab/run.*preempted"):
        dj.train(config, "gs://lab/run")
    bucket.writes_left = np.inf
    status, printed, errors = command("train", "--workdir=gs://lab/run", "--config.checkpoint_seconds=60")
    assert status == 0 and "Resuming msfn" in errors and "Model: gs://lab/run" in printed
    assert_same_weights("gs://lab/run", paired_run)
    assert len(bucket.ls("lab/run/checkpoints/msfn")) == 2 and bucket.exists("lab/run/report.html")
    assert "finished" in command("inspect", "gs://lab/run")[1]

    assert command("denoise", "gs://lab/pairs/noisy", "out", "--model=gs://lab/run/models/msfn", "--noreport")[0] == 0
    expected = dj.load(paired_run)(dj.read_image("gs://lab/pairs/noisy/0.png"))
    np.testing.assert_array_equal(dj.read_image("out/0.png"), expected)
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "out"]


def test_a_copy_follows_its_bucket(bucket, tmp_path):
    for seed, name in ((0, "a.tif"), (1, "a.tif"), (2, "b.tif")):
        bucket.store.clear()
        dj.write_image(tmp_path / str(seed) / name, noisy_scene(seed))
        upload(tmp_path / str(seed), "gs://lab/data")
        (plane,) = sources.planes(sources.open_source("gs://lab/data", "noisy"))
        np.testing.assert_array_equal(plane.read()[..., 0], noisy_scene(seed))


def test_a_job_stops_once_a_newer_one_has_its_run(bucket, paired_config):
    class Rival(dj.Observer):
        def advanced(self, task):
            if task.unit == "step":
                bucket.pipe("lab/run/.owner", b"another")

    config = paired_config()
    config.checkpoint_seconds = 0
    with pytest.raises(dj.UserError, match="taken over"):
        dj.train(config, "gs://lab/run", observer=Rival())
    assert not bucket.exists("lab/run/checkpoints")


def test_tiles_are_written_to_a_bucket_and_read_from_it(command, refusal, bucket, colour_pairs):
    assert command("shard", colour_pairs, "gs://lab/tiles")[0] == 0
    planes = sources.planes(sources.open_source("tfds:gs://lab/tiles", "noisy"))
    np.testing.assert_array_equal([own.read() for own in planes], [noisy_scene(seed, colours=3) for seed in range(3)])
    assert "already holds" in refusal("shard", colour_pairs, "gs://lab/tiles")


def test_other_addresses_are_refused(refusal, bucket, grey_folder):
    bucket.pipe("lab/notes/a.txt", b"mine")
    train = ("train", "--config=gan2gan_tiny", f"--config.data.noisy={grey_folder}")
    assert "only local paths and gs://" in refusal(*train, "--workdir=s3://lab/run")
    assert "not a run folder" in refusal(*train, "--workdir=gs://lab/notes")
    assert "only local paths" in refusal("denoise", "https://example.invalid/a.png", "out", "--model=pretrained")
    assert "does not exist" in refusal("denoise", "gs://lab/none", "out", "--model=pretrained")
    assert "Cannot write to gs://lab/out" in refusal("denoise", grey_folder, "gs://lab/out", "--model=pretrained")
    assert "Cannot write to gs://" in refusal("export", "pretrained", "gs://lab/a.onnx")
    assert {path.name for path in Path().iterdir()} <= {"cache"} and len(bucket.store) == 1
