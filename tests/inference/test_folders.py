"""Repeated and rival commands, and what is taken for an input."""

import numpy as np
import pytest
from pictures import noisy_scene, save_all
from PIL import Image

import denoise_jax as dj
from denoise_jax.feed import sources
from denoise_jax.inference.folders import FolderJob

PRETRAINED = "--model=pretrained"


@pytest.fixture
def source(tmp_path):
    return save_all(tmp_path / "in", {"a.png": noisy_scene(0), "b.tif": noisy_scene(1), "c.png": noisy_scene(2)})


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_repeated_command_writes_only_what_is_missing(command, source, tmp_path):
    command("denoise", source, output := tmp_path / "out", PRETRAINED)
    expected = (output / "c.png").read_bytes()
    (output / "c.png").rename(output / ".0123.partial")
    before = times(output)
    status, printed, _ = command("denoise", source, output, PRETRAINED)
    assert status == 0 and "Wrote 1 result(s)" in printed and "2 were there" in printed
    assert sorted(times(output)) == ["a.png", "b.tif", "c.png"] and (output / "c.png").read_bytes() == expected
    assert all(times(output)[name] == before[name] for name in ("a.png", "b.tif"))
    with Image.open(output / "a.png") as stamped:
        stamped.verify()


def test_so_does_one_that_trains(command, refusal, source, tmp_path):
    arguments = ("denoise", source / "a.png", tmp_path / "out")
    assert command(*arguments)[0] == 0 and "1 were there" in command(*arguments)[1]
    assert "--overwrite" in refusal(*arguments, f"--workdir={tmp_path / 'other'}")
    assert not (tmp_path / "other").exists()


def test_results_of_another_input_model_or_type_need_overwrite(command, refusal, blind_run, source, tmp_path):
    command("denoise", source, output := tmp_path / "out", PRETRAINED)
    before = times(output)
    assert "--overwrite" in refusal("denoise", source, output, f"--model={blind_run.path}")
    assert "--overwrite" in refusal("denoise", source, output, PRETRAINED, "--dtype=float32")
    dj.write_image(source / "b.tif", noisy_scene(5))
    assert "b.tif) that did not come from this input" in refusal("denoise", source, output, PRETRAINED)
    assert times(output) == before


def test_a_second_command_is_kept_out(refusal, source, tmp_path):
    with FolderJob(source, tmp_path / "deep/out", overwrite=False).reserved():
        assert "Another command is writing" in refusal("denoise", source, tmp_path / "deep/out", PRETRAINED)
    assert not (tmp_path / "deep").exists()


def test_earlier_results_are_no_inputs_unless_there_is_nothing_else(command, source):
    assert command("denoise", source, source / "out", PRETRAINED)[0] == 0
    assert "Leaving out earlier results" in command("denoise", source, source / "out2", PRETRAINED)[2]
    assert sorted(times(source / "out2")) == ["a.png", "b.tif", "c.png"]
    assert [len(sources.open_source(str(folder), "noisy")) for folder in (source, source / "out")] == [3, 3]


def test_a_folder_with_one_pair_named_like_a_public_set_is_taken_whole(source):
    save_all(source, {name: noisy_scene(3) for name in ("bead_real.png", "bead_mean.png", "NOISY_SRGB_010.png")})
    (source / "ISO_100").mkdir()
    (source / "ISO_100/notes.mat").write_text("not Nam's")
    assert len(sources.open_source(str(source), "noisy")) == 6


def test_files_are_read_by_their_content_and_the_rest_are_named(command, refusal, source, tmp_path):
    (source / "b.tif").rename(source / "b.qptiff")
    for name in ("scan.oib", "brain.hdr", *(f"{n}.txt" for n in range(9))):
        (source / name).write_text("other")
    status, _, errors = command("denoise", source, tmp_path / "out", PRETRAINED)
    assert status == 0 and all(name in errors for name in ("scan.oib", "brain.hdr", "0.txt"))
    np.testing.assert_array_equal(dj.read_image(tmp_path / "out/b.tif"), dj.load("pretrained")(noisy_scene(1)))
    assert "scan.oib. Export" in refusal("denoise", source / "scan.oib", tmp_path / "more", PRETRAINED)
