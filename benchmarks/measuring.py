"""Timing a command, saying where a figure was measured, and printing figures."""

import multiprocessing
import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

DENOISE_JAX = (sys.executable, "-m", "denoise_jax")


@dataclass(frozen=True)
class Usage:
    seconds: float
    gibibytes: float  # The peak, which Linux starts from the parent's present use.


def timed(*command: object, cache: Path | None = None) -> Usage:
    """Run a command from start to end. Without `cache`, JAX's compilation cache is empty."""
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "XDG_CACHE_HOME": str(cache or empty)}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        start = time.monotonic()
        child = subprocess.Popen([str(word) for word in command], stdout=sys.stderr, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"This failed: {child.args!r}")
        return Usage(time.monotonic() - start, usage.ru_maxrss / 2**20)


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """In a process of its own, so that it leaves no threads or memory to what is timed next."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def milliseconds(actions: Mapping[str, Callable[[], Any]], wait: Callable[[], Any], seconds: float) -> dict[str, float]:
    """The median time of each action. They take turns in short bursts, so that a busy moment hurts them alike."""
    samples: dict[str, list[float]] = {name: [] for name in actions}
    deadline, burst = time.perf_counter() + seconds, 1
    while time.perf_counter() < deadline or min(map(len, samples.values())) < 3:
        for name, action in actions.items():
            start = time.perf_counter()
            for _ in range(burst):
                action()
            wait()
            samples[name].append((time.perf_counter() - start) / burst)
        burst = max(1, round(seconds / 40 / samples[name][-1]))
    return {name: 1000 * median(own[1:]) for name, own in samples.items()}


def peak_gibibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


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
