"""PSNR against wall time for denoise-jax and its peers, on the same files. Writes OUT/results.md and OUT/results.png.

Each measurement is kept in OUT/rows, so a repeated command does only what is missing.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sets
from matplotlib.figure import Figure
from measuring import DENOISE_JAX, provenance, table, timed
from scipy.ndimage import gaussian_filter

METHODS = ("gan2gan", "bm3d", "noise2void", "blur", "pretrained")
BLUR_WIDTHS = (0.3, 0.4, 0.5, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 4, 6)

Pairs = dict[str, tuple[np.ndarray, np.ndarray]]
Outcome = tuple[list[np.ndarray], float]  # The results, and the seconds they took.


def command(own: sets.Set, flags: tuple[str, ...], pairs: Pairs) -> Outcome:
    """With an empty compilation cache, from its start until the last file is written."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results")  # Its report is written beside it.
        usage = timed(*DENOISE_JAX, "denoise", own.noisy, results, *flags)
        written = sets.read_folder(results)
    return [written[stem] for stem in pairs], usage.seconds


def gan2gan(own: sets.Set, run: Path, config: tuple[str, ...], pairs: Pairs) -> Outcome:
    shutil.rmtree(run, ignore_errors=True)  # A resumed run would seem faster than it is.
    source = [f"--config.data.noisy={own.train}"] if own.train != own.noisy else []
    return command(own, (f"--workdir={run}", *source, *config), pairs)


def bm3d(pairs: Pairs) -> Outcome:
    """It is told each image's true noise level."""
    import bm3d

    start, results = time.monotonic(), []
    for noisy, clean in pairs.values():
        results.append((bm3d.bm3d_rgb if noisy.ndim == 3 else bm3d.bm3d)(noisy, float((noisy - clean).std())))
    return results, time.monotonic() - start


def noise2void(own: sets.Set, python: Path, seconds: int, seed: int, pairs: Pairs, stack_axes: str = "") -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        train, noisy, results = (Path(folder, f"{name}.npz") for name in ("train", "noisy", "results"))
        np.savez(train, *sets.read_folder(own.train).values())
        np.savez(noisy, *(pair[0] for pair in pairs.values()))
        usage = timed(
            python, Path(__file__).with_name("noise2void.py"), train, noisy, results, seconds, seed, stack_axes + "YX"
        )
        return list(np.load(results).values()), usage.seconds


def blur(pairs: Pairs) -> Outcome:
    """The width that scores best against the references. The search is not timed."""

    def blurred(width: float) -> Outcome:
        start = time.monotonic()
        return [gaussian_filter(noisy, width, axes=(0, 1)) for noisy, _ in pairs.values()], time.monotonic() - start

    references = [clean for _, clean in pairs.values()]
    return max(map(blurred, BLUR_WIDTHS), key=lambda outcome: sets.mean_psnr(outcome[0], references))


def trials(own: sets.Set, options: argparse.Namespace) -> dict[tuple[str, str], Callable[[Pairs], Outcome]]:
    """By method and setting."""
    found: dict[tuple[str, str], Callable[[Pairs], Outcome]] = {("blur", ""): blur, ("bm3d", ""): bm3d}
    found["pretrained", ""] = partial(command, own, ("--model=pretrained",))
    for effort in options.efforts:
        run = options.out / "runs" / f"{own.name}_{effort:g}_{options.seed}"
        config = (f"--config={options.config}", f"--config.effort={effort}", f"--config.seed={options.seed}")
        found["gan2gan", f"effort {effort:g}"] = partial(gan2gan, own, run, config)
    for seconds in options.noise2void_seconds:
        found["noise2void", f"{seconds} s"] = partial(noise2void, own, options.careamics, seconds, options.seed)
    return {key: trial for key, trial in found.items() if key[0] in options.methods}


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    names = list({row["set"]: None for row in rows})
    across = min(4, len(names))
    down = -(-len(names) // across)
    figure, lines = Figure(figsize=(3.2 * across, 2.8 * down + 0.4), layout="constrained"), {}
    for number, name in enumerate(names, 1):
        axes, own = figure.add_subplot(down, across, number), [row for row in rows if row["set"] == name]
        for colour, method in enumerate(METHODS):
            if points := sorted((row["seconds"], row["PSNR"]) for row in own if row["method"] == method):
                (lines[method],) = axes.plot(*zip(*points, strict=True), marker="o", color=f"C{colour}")
        lines["input"] = axes.axhline(own[0]["input"], color="grey", linestyle=":")
        longest = max(row["seconds"] for row in own)
        axes.set(title=name, xlabel="seconds", ylabel="PSNR, dB", xlim=(-0.04 * longest, 1.06 * longest))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds train400/ and bsd68/, and any sets with noisy/ and clean/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: all")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--config", default="gan2gan")
    parser.add_argument("--efforts", nargs="+", type=float, default=(0.1, 1))
    parser.add_argument("--careamics", type=Path, help="the Python of an environment with careamics==0.3.5")
    parser.add_argument("--noise2void-seconds", nargs="+", type=int, default=(60, 300))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "noise2void" in options.methods and not options.careamics:
        parser.error("Noise2Void needs --careamics=PYTHON. Give it, or name the other --methods.")
    kept = options.out / "rows"
    kept.mkdir(parents=True, exist_ok=True)
    for name in options.sets or sets.names(options.data):
        own = sets.prepare(options.data, name, options.out / "sets", options.seed)
        pairs, record = own.pairs(), {"seed": options.seed, "data": own.digest(), **provenance()}
        noisy, clean = (list(side) for side in zip(*pairs.values(), strict=True))
        for (method, setting), trial in trials(own, options).items():
            path = kept / f"{name} {method} {setting} {options.seed} {record['data']}.json"
            if not path.exists():
                results, seconds = trial(pairs)
                scores = {"input": sets.mean_psnr(noisy, clean), "PSNR": sets.mean_psnr(results, clean)}
                row = {"set": name, "method": method, "setting": setting, **scores, "seconds": seconds, **record}
                path.write_text(json.dumps(row))
    rows = [json.loads(path.read_bytes()) for path in sorted(kept.glob("*.json"))]
    if not rows:
        parser.error(f"{options.data} holds no sets.")
    (options.out / "results.md").write_text(table(rows) + "\n")
    plot(rows, options.out / "results.png")
    print(table(rows))


if __name__ == "__main__":
    main()
