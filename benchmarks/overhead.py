"""How much of a default run is not training steps: from an empty compilation cache, and after another set's run."""

import argparse
import json
import tempfile
from itertools import groupby
from pathlib import Path

import sets
from measuring import DENOISE_JAX, provenance, table, timed


def seconds_in_steps(run: Path) -> float:
    """A stage's first row includes its compiling, so the pace is that from there on."""
    rows, seconds = map(json.loads, (run / "metrics.jsonl").read_text().splitlines()), 0.0
    for _, (first, *_, last) in groupby(rows, lambda row: row["stage"]):
        seconds += last["step"] * (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clean", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for kind, cache in (("gaussian", "empty"), ("correlated", "warmed by the row above")):
            noisy, run = sets.add_noise(options.clean, Path(folder, kind), kind, 0), Path(folder, f"{kind}_run")
            config = (f"--config.data.noisy={noisy}", f"--config.effort={options.effort}")
            total = timed(*DENOISE_JAX, "train", f"--workdir={run}", *config, cache=Path(folder, "cache")).seconds
            rows.append({"noise": kind, "cache": cache, "seconds": total, "not steps": total - seconds_in_steps(run)})
    print(table([provenance()]), table(rows), sep="\n\n")


if __name__ == "__main__":
    main()
