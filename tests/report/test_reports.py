"""What the reports tell a biologist."""

import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from pictures import SIGMA, noisy_scene, save_all, scene

import denoise_jax as dj
from denoise_jax.config import flatten
from denoise_jax.inference import model as model_module
from denoise_jax.installation import version
from denoise_jax.methods.method import Training
from gan2gan_jax.description import describe

PRETRAINED = "--model=pretrained"


def rows(page):
    table = page.read_text().partition('<table class="files">')[2].partition("</table>")[0]
    return [list(map(html.unescape, re.findall("<td>(.*?)</td>", row, re.S))) for row in table.split("<tr")[2:]]


def text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page.read_text().partition("<body>")[2])).split())


@pytest.fixture
def source(tmp_path):
    images = {f"{seed}.png": noisy_scene(0, sigma=SIGMA + seed / 10) for seed in range(5)}
    return save_all(tmp_path / "in", {**images, "<i>loud.png": noisy_scene(0, sigma=2.5 * SIGMA)})


def test_a_folders_report_puts_damaged_and_unusual_files_first(command, source, tmp_path):
    (source / "broken.png").write_bytes(b"broken")
    printed = command("denoise", source, tmp_path / "out", PRETRAINED)[1]
    page = tmp_path / "out_report.html"
    assert str(page) in printed and "<i>loud" not in page.read_text()
    broken, loud, *usual = rows(page)
    assert broken[0] == "broken.png" and "cannot be read" in broken[-1]
    assert loud[0] == "<i>loud.png" and "times the others' noise" in loud[-1]
    assert len(usual) == 5 and all(float(row[2]) == pytest.approx(SIGMA, rel=0.1) and not row[-1] for row in usual)
    words = text(page)
    assert "Look at 1 of the 7" in words and "Spots keep 80%" in words and "not adapted" in words
    assert float(re.search(r"by about ([\d.]+)", words)[1]) == pytest.approx(SIGMA, rel=0.1)
    assert dj.load("pretrained").note([]).split()[-1] in words and version() in words


def test_a_report_decodes_only_the_planes_that_it_shows_again(command, source, tmp_path, monkeypatch):
    decoded, decode = [], imagecodecs.png_decode
    monkeypatch.setattr(imagecodecs, "png_decode", lambda data: decoded.append(data) or decode(data))
    command("denoise", source, tmp_path / "out", PRETRAINED, "--dtype=same")
    assert len(decoded) == 6 + (tmp_path / "out_report.html").read_text().count("<figure") <= 6 + 5


@pytest.mark.parametrize(
    ("name", "words"), [("finished_run", "default of version 0.1.0"), ("paper_model", "No record")]
)
def test_a_released_model_gets_its_report_too(command, source, tmp_path, name, words):
    assert (
        command("denoise", source, tmp_path / "out", f"--model={Path(__file__).parents[1] / 'released' / name}")[0] == 0
    )
    assert words in text(tmp_path / "out_report.html")


def test_a_resumed_command_reports_on_the_earlier_results_too(command, source, tmp_path):
    command("denoise", source, tmp_path / "out", PRETRAINED)
    whole = rows(tmp_path / "out_report.html")
    (tmp_path / "out/2.png").unlink()
    assert "Wrote 1 " in command("denoise", source, tmp_path / "out", PRETRAINED)[1]
    assert [row[:-1] for row in rows(tmp_path / "out_report.html")] == [row[:-1] for row in whole]


def test_a_model_that_erases_is_found_out(command, source, tmp_path, monkeypatch):
    def fading(export, conversion, plane, neighbours, dtype, workers):
        return lambda: (125 + 0.5 * (scene(0)[..., None] - 125.0)).astype(dtype)

    monkeypatch.setattr(model_module, "start_plane", fading)
    assert "Look at" in command("denoise", source, tmp_path / "out", PRETRAINED)[1]
    assert "of the contrast went with the noise" in rows(tmp_path / "out_report.html")[0][-1]


def test_one_file_gets_a_report_on_request_and_no_other_file_is_replaced(command, refusal, source, tmp_path):
    command("denoise", source / "0.png", tmp_path / "a.png", PRETRAINED)
    command("denoise", source, tmp_path / "quiet", PRETRAINED, "--noreport")
    assert not list(tmp_path.glob("*.html"))
    command("denoise", source / "0.png", tmp_path / "b.png", PRETRAINED, "--report")
    assert len(rows(tmp_path / "b.png_report.html")) == 1
    (tmp_path / "out_report.html").write_text("mine")
    assert "in the way" in refusal("denoise", source, tmp_path / "out", PRETRAINED)


def test_pictures_name_their_plane_and_channel(command, tmp_path):

    pixels = np.reshape([noisy_scene(seed) for seed in range(6)], (3, 2, 128, 128))
    metadata = {"axes": "ZCYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeX": 0.25}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata=metadata, photometric="minisblack")
    command("denoise", tmp_path / "a.ome.tif", tmp_path / "out", PRETRAINED, "--config.context=0", "--report")
    caption = r"Z \d of 3, channel 2 of 2 \(GFP\). 128 x 128 pixels, 32 µm across"
    assert re.search(caption, text(tmp_path / "out_report.html"))


def test_a_runs_report_opens_in_plain_words_and_leaves_out_idle_settings(blind_run, paired_run):
    opening, _, details = text(blind_run.report).partition(" Details ")
    questions = ["Did it work?", "What noise was found?", "How faint a spot survives?", "What not to measure"]
    assert sorted(questions, key=opening.index) == questions and "Yes, as far as" in opening
    assert not re.search("round_|wgan|loss:|kurtosis", opening) and "round_2" in details
    assert "2 round(s), 20 steps" in opening and "departs from the published" in opening
    assert "Cha, S." in opening and "Hu, X." in opening
    assert "rounds.blend" in details and not re.search(r"patches\.rule|data\.noise|init_from|wgan\.sigmoid", details)
    supervised = text(paired_run.report)
    assert "pair(s) of noisy and clean" in supervised and "Spots keep" in supervised and "unpaired" not in supervised


def test_runs_and_models_record_the_version_and_checksum(blind_run, grey_model):
    summary, kept = blind_run.summary(), blind_run.assessment()["kept_stage"]
    stored = json.loads((blind_run.model(kept) / "model.json").read_text())
    assert f"version: {version()}\n" in (Path(__file__).parents[2] / "CITATION.cff").read_text()
    assert summary["version"] == stored["version"] == version()
    assert stored["checksum"] in [own["checksum"] for own in summary["stages"]]
    assert stored["checksum"] in blind_run.report.read_text() and stored["checksum"] in grey_model.note([])


def test_the_methods_paragraph_follows_the_run():
    config = {**flatten(dj.get_config()), "data.noisy": "cells"}
    run = Training(config, {"pretrained": 0, "wgan": 300, "round_1": 700}, 12, 2, "round_1")
    assert "Wasserstein GAN for 300" in describe(run) and "700 steps" in describe(run)
    assert "synthetic" not in describe(replace(run, config={**config, "data.noisy": ""}))  # As from arrays.
    assert "not adapted" in describe(replace(run, stage="pretrained"))
    assert "refined" not in describe(replace(run, steps={**run.steps, "wgan": 0}))
    assert "an earlier model" in describe(replace(run, config={**config, "init_from": "other"}))
    paper = {**flatten(dj.get_config("gan2gan_paper")), "data.noisy": "cells", "effort": 0.1}
    assert "except for effort = 0.1." in describe(replace(run, config=paper))


PROBE = """<script>
const viewer = document.querySelector(".viewer");
for (const [name, value] of [[".split", 20], [".zoom", 4]]) {
  viewer.querySelector(name).value = value;
  viewer.querySelector(name).dispatchEvent(new Event("input"));
}
viewer.querySelector(".frame").dispatchEvent(new PointerEvent("pointermove", {buttons: 1, movementX: 9999}));
addEventListener("load", () => {
  const [frame, image] = [".frame", "img"].map((name) => viewer.querySelector(name).getBoundingClientRect());
  const clip = getComputedStyle(viewer.querySelector(".before")).clipPath;
  const loaded = [...document.images].every((own) => own.naturalWidth);
  document.body.textContent = [loaded, Math.round(image.width / frame.width), image.left == frame.left, clip].join();
});
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="It needs Chromium.")
def test_the_slider_and_the_zoom_work_in_a_browser(blind_run, tmp_path):
    (page := tmp_path / "page.html").write_text(blind_run.report.read_text() + PROBE)
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    flags = ["--headless", "--disable-gpu", "--no-first-run", f"--user-data-dir={tmp_path}/profile", *offline]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "true,4,true,inset(0px 80% 0px 0px)" in shown.stdout
