"""The quality benchmark at tiny size. .ci/run tries those that need PyTorch."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from pictures import save_all, scene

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
