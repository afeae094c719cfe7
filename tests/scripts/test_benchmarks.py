"""The quality and paper benchmarks at tiny size. .ci/run tries those that need PyTorch."""

import argparse
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import save_all, scene

import denoise_jax as dj
from denoise_jax.config import validate

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, *arguments):
    done = subprocess.run([sys.executable, BENCHMARKS / script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_quality_table_is_made_from_seeded_noise_and_says_where_it_came_from(tmp_path):
    for part in ("train400", "bsd68"):
        save_all(tmp_path / "data" / part, {f"{seed}.png": scene(seed) for seed in range(2)})
    rows = []
    for out, seed in (("a", 0), ("b", 0), ("c", 1)):
        run("quality.py", tmp_path / "data", tmp_path / out, "--methods=blur", "--sets=gaussian", f"--seed={seed}")
        rows += [{**json.loads(path.read_bytes()), "seconds": 0} for path in (tmp_path / out / "rows").iterdir()]
    assert rows[0] == rows[1] and rows[0]["data"] != rows[2]["data"]
    assert rows[0]["input"] == pytest.approx(20.2, abs=0.2) and rows[0]["PSNR"] > 28
    assert rows[0]["hardware"] in (tmp_path / "a/results.md").read_text() and (tmp_path / "a/results.png").is_file()


@pytest.fixture
def papers(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setattr("denoise_jax.feed.sources.tensorflow_module", lambda *_: pytest.fail("It needs TensorFlow."))
    return importlib.import_module("papers")


def test_a_papers_row_resumes_and_is_set_beside_the_published_figure(papers, tmp_path, capsys):
    for part in ("train400", "bsd68"):
        save_all(tmp_path / part, {f"{seed}.png": scene(seed) for seed in range(2)})
    arguments = ["gan2gan_mixture_50", str(tmp_path), str(tmp_path / "out"), "--tiny"]
    assert papers.main([*arguments, "--minutes=0.0001"]) == papers.UNFINISHED
    assert papers.main(arguments) == 0
    assert re.search(r"gan2gan_mixture_50 \| bsd68 \| \d+\.\d\d \| 29.93 ", capsys.readouterr().out)
    run = dj.Run(tmp_path / "out/gan2gan_mixture_50")
    assert run.stages == ["wgan", "round_1"] and run.assessment()["verdict"] == "failed"
    assert "Real and generated" in run.report.read_text()


def test_every_row_has_a_valid_config(papers, tmp_path):
    for name in {name for row in papers.ROWS.values() for names in row.data.values() for name in names}:
        save_all(tmp_path / name, {"a.png": scene(0, colours=3)})
    options = argparse.Namespace(data=tmp_path, out=tmp_path, tiny=False, memory_mb=100)
    configs = {name: papers.configure(row, options, []) for name, row in papers.ROWS.items()}
    for config in configs.values():
        validate(config)
    assert sum(name.startswith("gan2gan") for name in configs) == 10
    assert configs["msfn_gaussian_70"].data.noise.level == 70 and not configs["msfn_ablation_b"].model.feedback
    options.memory_mb = 0
    assert papers.configure(papers.ROWS["msfn_real"], options, []).data.feeder == "tfdata"
