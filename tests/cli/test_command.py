import json
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
import tifffile
from pictures import noisy_scene, psnr, save_all, scene
from PIL import Image
from scipy.ndimage import gaussian_filter

import denoise_jax as dj
from denoise_jax.images.formats.png import PngFile


def files_under(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_help_lists_our_flags_alone_without_loading_jax():
    script = "import sys; from denoise_jax.cli.main import main; main(['--help']); assert 'jax' not in sys.modules"
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert "--overwrite" in output and "logtostderr" not in output


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's setting")
@pytest.mark.parametrize(("given", "seen"), [(None, "glibc.malloc.hugetlb=1"), ("", "")])
def test_the_command_restarts_with_huge_pages_unless_the_user_chose(tmp_path, monkeypatch, given, seen):
    (config := tmp_path / "my config.py").write_text(
        "import os, denoise_jax as dj\n"
        "def get_config():\n"
        "    print('tunables:', repr(os.environ['GLIBC_TUNABLES']))\n"
        "    return dj.get_config('msfn_tiny')\n"
    )
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if given is not None:
        monkeypatch.setenv("GLIBC_TUNABLES", given)
    words = [sys.executable, "-m", "denoise_jax", "configs", config, "--config.seed=7"]
    output = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    assert f"tunables: {seen!r}" in output and "seed = 7" in output


def test_the_version_is_the_installed_packages(command):
    assert command("--version")[:2] == (0, f"denoise-jax {version('denoise-jax')}\n")


def test_configs_lists_and_prints_presets(command):
    names = [line.split()[0] for line in command("configs")[1].splitlines()]
    assert names == [
        *("gan2gan", "gan2gan_paper", "gan2gan_tiny"),
        *("msfn", "msfn_paper", "msfn_paper_sidd", "msfn_tiny", "msfn_unpaired"),
        "pretrain",
    ]
    assert all("effort = 1.0" in command("configs", name)[1] for name in names)
    assert "train.crop = 128" in command("configs", "msfn_paper_sidd")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "Unknown verb"),
        ("denoise only_one", "INPUT OUTPUT"),
        ("denoise missing out", "missing does not exist"),
        ("denoise empty out", "There is no DICOM, PNG, TIFF"),
        ("denoise broken out", "a.png cannot be read"),
        ("denoise small out --config=gan2gan_paper --config.data.feeder=memory", "too little to learn from"),
        ("denoise good out --dtype=int8", "auto, same, float32"),
        ("denoise good out --bogus", "bogus"),
        ("denoise good out --json", "does not take --json"),
        ("denoise good out --config=nope", "gan2gan_paper"),
        ("denoise good out --config.efort=1", "Did you mean effort"),
        ("denoise good out --config.effort=lots", "effort takes a value like"),
        ("denoise good out --config.effort 0", "above zero"),
        ("denoise good out --config.effort=nan", "finite"),
        ("denoise good out config.effort=1", "two dashes"),
        ("denoise good out --config.patches.rule=x", "wavelet, gcbd"),
        ("denoise good out --model=empty", "not a run folder"),
        ("denoise good out --workdir=out/run", "results only"),
        ("denoise good good --overwrite", "replace inputs"),
        ("denoise good good/a.png", "not a writable folder"),
        ("denoise mixed out", "grey.png"),
        ("train", "--workdir"),
        ("train --workdir=out", "data.noisy"),
        ("train --workdir=out --config=msfn --config.data.unpaired=good", "GAN2GAN"),
        (
            "train --workdir=out --config=msfn_unpaired --config.data.clean=good --config.data.unpaired=good",
            "init_from",
        ),
        ("inspect missing", "not a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(refusal, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    images = {"good/a.png": noisy_scene(0), "small/a.png": noisy_scene(0, (13, 7))}
    save_all(tmp_path, {**images, "mixed/grey.png": noisy_scene(0), "mixed/rgb.png": noisy_scene(0, colours=3)})
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.png").write_text("not a picture")
    before = sorted(tmp_path.rglob("*"))
    assert cause in refusal(*arguments.split())
    assert sorted(tmp_path.rglob("*")) == before


def test_denoise_learns_from_a_messy_folder_and_mirrors_it(command, tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    hostile = "<img src=x onerror=alert(1)> $_{$.png"
    names = ["a.png", "deep/er/Zelle ä 1.TIF", hostile]
    save_all(source, {name: noisy_scene(seed) for seed, name in enumerate(names)})
    save_all(source, {"dot.png": noisy_scene(0, (1, 1))})
    Image.fromarray(noisy_scene(3, (13, 7))).save(source / "a.jpg")
    whole = (source / "a.png").read_bytes()
    (source / "cut.png").write_bytes(whole[:2000])
    (source / "rotten.png").write_bytes(whole[:2000] + bytes(50) + whole[2050:])
    for stray in ("Thumbs.db", ".DS_Store", "notes.txt", "._a.png"):
        (source / stray).write_text("stray")

    status, printed, errors = command("denoise", source, output, "--config=gan2gan_tiny")
    assert status == 1 and "cut.png" in errors.splitlines()[-1] and "rotten.png" in errors.splitlines()[-1]
    assert files_under(output) == sorted(["a_jpg.png", "a_png.png", "dot.png", *names[1:]])
    assert psnr(dj.read_image(output / names[1]), scene(1)) > psnr(noisy_scene(1), scene(1)) + 3
    report = tmp_path / "out_run/report.html"
    assert str(report) in printed
    assert "&lt;img src=x" in report.read_text() and "<img src=x" not in report.read_text()


def test_results_are_kept_without_overwrite_and_inputs_always(command, refusal, blind_run, tmp_path):
    source = save_all(tmp_path / "in", {"a.png": noisy_scene(0), "b.png": noisy_scene(1)})
    output, model = save_all(tmp_path / "out", {"b.png": scene(0)}), f"--model={blind_run.path}"
    assert "--overwrite" in refusal("denoise", source, output, model)
    assert files_under(output) == ["b.png"]
    assert command("denoise", source, output, model, "--overwrite")[0] == 0
    np.testing.assert_array_equal(dj.read_image(output / "b.png"), dj.load(blind_run)(noisy_scene(1)))
    (tmp_path / "link").symlink_to(source)
    assert "replace inputs" in refusal("denoise", source, tmp_path / "link", model, "--overwrite")
    assert "replace inputs" in refusal("denoise", source / "a.png", source / "a.png", model, "--overwrite")
    assert command("denoise", source / "a.png", tmp_path / "one.png", model, "--stage=round_1")[0] == 0
    np.testing.assert_array_equal(dj.read_image(tmp_path / "one.png"), dj.load(blind_run, "round_1")(noisy_scene(0)))


def test_a_full_disk_leaves_no_file(refusal, blind_run, grey_folder, tmp_path, monkeypatch):
    def fill_up(self, destination, pixels, changes):
        destination.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(PngFile, "write", fill_up)
    assert "0.png: No space left" in refusal("denoise", grey_folder, tmp_path, f"--model={blind_run.path}")
    assert files_under(tmp_path) == []


def test_a_model_of_the_wrong_kind_is_refused_before_any_work(refusal, blind_run, tmp_path):
    source = save_all(tmp_path / "in", {"a.png": noisy_scene(0), "z.png": noisy_scene(0, colours=3)})
    assert "z.png" in refusal("denoise", source, tmp_path / "out", f"--model={blind_run.path}")
    assert not (tmp_path / "out").exists()


def test_unlike_noise_is_pointed_out(command, blind_run, tmp_path):
    coarse = np.clip(scene(7) + gaussian_filter(np.random.default_rng(0).normal(0, 50, (128, 128)), 0.8), 0, 255)
    source = save_all(tmp_path / "in", {"louder.png": noisy_scene(7, sigma=22), "coarse.png": coarse.astype("u1")})
    status, _, errors = command("denoise", source, tmp_path / "out", f"--model={blind_run.path}")
    assert status == 0 and "coarse.png: the noise is unlike" in errors and "louder.png" not in errors


def test_fluorescence_channels_are_scaled_and_modelled_each_for_itself(command, tmp_path):
    clean = np.stack([[scene(z) * 0.5 + 100, scene(z + 5) * 200.0 + 5000] for z in range(3)])
    noise = np.random.default_rng(0).normal(size=clean.shape) * np.array([10, 1500])[:, None, None]
    noisy = np.rint(clean + noise).astype(np.uint16)
    tifffile.imwrite(tmp_path / "cells.tif", noisy, imagej=True, metadata={"axes": "ZCYX"})
    assert command("denoise", tmp_path / "cells.tif", tmp_path / "out", "--config=gan2gan_tiny")[0] == 0
    found = json.loads(command("inspect", tmp_path / "out_run", "--json")[1])["noise_model"]
    assert [channel["std"] for channel in found] == pytest.approx([10, 1500], rel=0.1)
    result = tifffile.imread(tmp_path / "out/cells.tif")
    assert ((result - clean).std(axis=(0, 2, 3)) < 0.75 * noise.std(axis=(0, 2, 3))).all()
    model = dj.load(tmp_path / "out_run")
    np.testing.assert_array_equal(model(dj.read_image(tmp_path / "cells.tif")), result)
    np.testing.assert_array_equal(model(noisy, axes="ZCYX"), result)
    np.testing.assert_array_equal(model(noisy[:, 1]), result[:, 1])


def test_inspect(command, blind_run):
    summary = json.loads(command("inspect", blind_run.path, "--json")[1])
    assert [(stage["name"], stage["step"]) for stage in summary["stages"]] == [
        ("pretrained", 0),
        ("wgan", 8),
        ("round_1", 10),
        ("round_2", 10),
    ]
    assert summary["noise_model"][0]["std"] == pytest.approx(15, rel=0.1)
    assert "round_2: step 10 of 10" in command("inspect", blind_run.path)[1]


def test_demo_prints_its_gain_and_report(command, tmp_path):
    status, printed, _ = command("demo", f"--workdir={tmp_path}", "--config=gan2gan_tiny")
    assert status == 0 and float(printed.split("a gain of ")[1].split()[0]) > 8
    assert printed.split("Report: ")[1].splitlines()[0] == str(tmp_path / "run/report.html")
