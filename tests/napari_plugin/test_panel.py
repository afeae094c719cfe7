"""The panel in a real viewer, on a virtual screen. Qt and OpenGL get a process of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="It needs Xvfb.")
def test_a_day_at_the_panel(blind_run, tmp_path):
    here = Path(__file__).parent
    folders = {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "CACHE", "DATA")}
    environment = {**os.environ, **folders, "PYTHONPATH": str(here.parent), "QT_QPA_PLATFORM": "xcb"}
    command = ["xvfb-run", "-a", sys.executable, here / "use_panel.py", blind_run.path, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0 and "All done" in done.stdout, done.stderr[-4000:]
