"""Timing a command, saying where a figure was measured, and printing figures."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

DENOISE_JAX = (sys.executable, "-m", "denoise_jax")


@dataclass(frozen=True)
class Usage:
    seconds: float
    gibibytes: float  # The peak, which Linux starts from the parent's present use.


def timed(*command: object, cache: Path | None = None) -> Usage:
    """Run a command from start to end. Without `cache`, JAX's compilation cache is empty."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache or empty)}
        start = time.monotonic()
        child = subprocess.Popen([str(word) for word in command], stdout=sys.stderr, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"This failed: {child.args!r}")
        return Usage(time.monotonic() - start, usage.ru_maxrss / 2**20)


def provenance() -> dict[str, str]:
    commit = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    hardware = f"{len(os.sched_getaffinity(0))} core(s) of {model[1] if model else platform.machine()}"
    return {"commit": commit.stdout.strip() or "unknown", "hardware": hardware, "jax": version("jax")}


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Markdown, with a column for every key."""
    columns = list({key: None for row in rows for key in row})

    def line(cells: Sequence[Any]) -> str:
        texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell).replace("|", "\\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    body = (line([row.get(key, "") for key in columns]) for row in rows)
    return "\n".join([line(columns), "|" + "---|" * len(columns), *body])
