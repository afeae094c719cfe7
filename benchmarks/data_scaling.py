"""Time and peak memory of blind training on a folder, and on ten differently noisy copies of it."""

import argparse
import tempfile
from pathlib import Path

import sets
from measuring import DENOISE_JAX, provenance, table, timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clean", type=Path)
    parser.add_argument("--effort", type=float, default=0.1)
    options = parser.parse_args()
    rows = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(copies):
                sets.add_noise(options.clean, Path(folder, "noisy", str(seed)), "gaussian", seed)
            config = (f"--config.data.noisy={folder}/noisy", f"--config.effort={options.effort}")
            usage = timed(*DENOISE_JAX, "train", f"--workdir={folder}/run", *config)
        rows.append({"copies": copies, "seconds": usage.seconds, "peak GiB": usage.gibibytes, **provenance()})
    print(table(rows))


if __name__ == "__main__":
    main()
