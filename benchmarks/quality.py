"""PSNR against wall time for denoise-jax and its peers, on the same files. Writes OUT/results.md and OUT/results.png.

Each measurement is kept in OUT/rows, so a repeated command does only what is missing.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sets
from matplotlib.figure import Figure
from measuring import DENOISE_JAX, provenance, table, timed
from scipy.ndimage import gaussian_filter

METHODS = ("gan2gan", "bm3d", "noise2void", "blur", "pretrained")
CURVES = {
    "denoise-jax: pretrained, then each effort": ("pretrained", "gan2gan"),
    "BM3D": ("bm3d",),
    "Noise2Void": ("noise2void",),
}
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


def noise2void(own: sets.Set, python: Path, seconds: int, seed: int, settings: str, pairs: Pairs) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        train, noisy, results = (Path(folder, f"{name}.npz") for name in ("train", "noisy", "results"))
        np.savez(train, *sets.read_folder(own.train).values())
        np.savez(noisy, *(pair[0] for pair in pairs.values()))
        usage = timed(python, Path(__file__).with_name("noise2void.py"), train, noisy, results, seconds, seed, settings)
        return list(np.load(results).values()), usage.seconds


def blur(pairs: Pairs) -> Outcome:
    """The width that scores best against the references. The search is not timed."""

    def blurred(width: float) -> Outcome:
        start = time.monotonic()
        return [gaussian_filter(noisy, width, axes=(0, 1)) for noisy, _ in pairs.values()], time.monotonic() - start

    references = [clean for _, clean in pairs.values()]
    return max(map(blurred, BLUR_WIDTHS), key=lambda outcome: sets.mean_psnr(outcome[0], references))


def trials(
    own: sets.Set, options: argparse.Namespace, scores: dict[tuple[str, str], float]
) -> Iterator[tuple[str, str, Callable[[Pairs], Outcome]]]:
    """With their methods and settings. `scores` has those of the trials so far."""
    yield "blur", "", blur
    yield "pretrained", "", partial(command, own, ("--model=pretrained",))
    for effort in options.efforts:
        run = options.out / "runs" / f"{own.name}_{effort:g}_{options.seed}"
        config = (f"--config={options.config}", f"--config.effort={effort}", f"--config.seed={options.seed}")
        yield "gan2gan", f"effort {effort:g}", partial(gan2gan, own, run, config)
    names = ["plain", "structured"]
    for seconds in sorted(options.noise2void_seconds):
        for name in names:
            trial = partial(noise2void, own, options.careamics, seconds, options.seed, name)
            yield "noise2void", f"{name}, {seconds} s", trial
        # Only the one that scores better against the references gets the longer times.
        names = [max(names, key=lambda name: scores.get(("noise2void", f"{name}, {seconds} s"), 0))]
    yield "bm3d", "", bm3d


def plot(rows: list[dict[str, Any]], path: Path) -> None:
    names = list({row["set"]: None for row in rows})
    across = min(4, len(names))
    down = -(-len(names) // across)
    figure, lines = Figure(figsize=(3 * across, 2.6 * down + 0.4), layout="constrained"), {}
    for number, name in enumerate(names, 1):
        axes, own = figure.add_subplot(down, across, number), [row for row in rows if row["set"] == name]
        blurs = [row["PSNR"] for row in own if row["method"] == "blur"]
        for label, style, level in (("Input", ":", [own[0]["input"]]), ("Tuned blur (under a second)", "--", blurs)):
            for psnr in level:
                lines[label] = axes.axhline(psnr, color="grey", linestyle=style)
        for colour, (label, methods) in enumerate(CURVES.items()):
            chosen = sorted((row for row in own if row["method"] in methods), key=lambda row: row["PSNR"])
            best = {(row["method"], row["setting"].split(", ")[-1]): (row["seconds"], row["PSNR"]) for row in chosen}
            if points := sorted(best.values()):
                (lines[label],) = axes.plot(*zip(*points, strict=True), marker="o", color=f"C{colour}")
        axes.set(title=name, xlabel="seconds", ylabel="PSNR, dB", xscale="log", xlim=(2, 4000))
        axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds train400/ and bsd68/, and any sets with noisy/ and clean/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: all")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--config", default="gan2gan")
    parser.add_argument("--efforts", nargs="+", type=float, default=(1, 4))
    parser.add_argument("--careamics", type=Path, help="the Python of an environment with careamics==0.3.5")
    parser.add_argument("--noise2void-seconds", nargs="+", type=int, default=(10, 60))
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
        psnrs: dict[tuple[str, str], float] = {}
        for method, setting, trial in trials(own, options, psnrs):
            if method not in options.methods:
                continue
            path = kept / f"{name} {method} {setting} {options.seed} {record['data']}.json"
            if not path.exists():
                results, seconds = trial(pairs)
                scores = {"input": sets.mean_psnr(noisy, clean), "PSNR": sets.mean_psnr(results, clean)}
                row = {"set": name, "method": method, "setting": setting, **scores, "seconds": seconds, **record}
                path.write_text(json.dumps(row))
            psnrs[method, setting] = json.loads(path.read_bytes())["PSNR"]
    rows = [json.loads(path.read_bytes()) for path in sorted(kept.glob("*.json"))]
    if not rows:
        parser.error(f"{options.data} holds no sets.")
    (options.out / "results.md").write_text(table(rows) + "\n")
    plot(rows, options.out / "results.png")
    print(table(rows))


if __name__ == "__main__":
    main()
