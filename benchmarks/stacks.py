"""Stacks with and without context, beside a 3-D blur and 3-D Noise2Void. A repeated command does only what is missing.

STACKS holds a folder for each stack, with its 8-bit TIFF in clean/.
"""

import argparse
import itertools
import json
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import quality
import sets
from measuring import provenance, table
from scipy.ndimage import gaussian_filter

import denoise_jax as dj

METHODS = ("blur", "pretrained", "pretrained_2d", "gan2gan", "gan2gan_2d", "noise2void")
BLUR_WIDTHS = (0, 0.4, 0.6, 0.8, 1, 1.5)
PHOTON, READ_NOISE, GAUSSIAN_NOISE = 16, 6, 30  # In grey levels.


def prepare(folder: Path, scratch: Path, has_shot_noise: bool) -> sets.Set:
    """With one unclipped noisy copy, which depends on the file's name alone."""
    (path,) = (folder / "clean").iterdir()
    clean, rng = dj.read_image(path), np.random.default_rng(zlib.crc32(path.stem.encode()))
    signal = PHOTON * rng.poisson(clean / PHOTON) if has_shot_noise else np.asarray(clean)
    noisy = signal + rng.normal(0, READ_NOISE if has_shot_noise else GAUSSIAN_NOISE, clean.shape)
    dj.write_image(scratch / path.name, (noisy / 255).astype(np.float32), clean.axes)
    return sets.Set(folder.name, scratch, scratch, folder / "clean")


def blur(pairs: quality.Pairs) -> quality.Outcome:
    """The widths along and across the planes that score best against the reference. The search is not timed."""
    ((noisy, clean),) = pairs.values()

    def blurred(widths: tuple[float, ...]) -> quality.Outcome:
        start = time.monotonic()
        return [gaussian_filter(noisy, (*widths, widths[1]), axes=(0, 1, 2))], time.monotonic() - start

    tried = map(blurred, itertools.product(BLUR_WIDTHS, repeat=2))
    return max(tried, key=lambda outcome: sets.mean_psnr(outcome[0], [clean]))


def trial(method: str, own: sets.Set, options: argparse.Namespace) -> Callable[[quality.Pairs], quality.Outcome]:
    flags = ("--config.context=0",) if method.endswith("_2d") else ()
    if method.startswith("pretrained"):
        return partial(quality.command, own, ("--model=pretrained", *flags))
    if method.startswith("gan2gan"):
        return partial(quality.gan2gan, own, options.out / "runs" / f"{own.name}_{method}", flags)
    if method == "noise2void":  # It trains for as long as the whole default command took.
        seconds = json.loads((options.out / "rows" / f"{own.name} gan2gan.json").read_bytes())["seconds"]
        return partial(quality.noise2void, own, options.careamics, round(seconds), 0, "volume")
    return blur


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stacks", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", required=True)
    parser.add_argument("--shot", nargs="+", default=(), help="the sets that get shot noise in place of Gaussian")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--careamics", type=Path, help="the Python of an environment with careamics==0.3.5")
    options = parser.parse_args()
    if "noise2void" in options.methods and not options.careamics:
        parser.error("Noise2Void needs --careamics=PYTHON. Give it, or name the other --methods.")
    kept = options.out / "rows"
    kept.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        own = prepare(options.stacks / name, options.out / "sets" / name, name in options.shot)
        pairs = own.pairs()
        for method in options.methods:
            if not (path := kept / f"{name} {method}.json").exists():
                results, seconds = trial(method, own, options)(pairs)
                psnr = sets.mean_psnr(results, [clean for _, clean in pairs.values()])
                path.write_text(
                    json.dumps({"set": name, "method": method, "PSNR": psnr, "seconds": seconds, **provenance()})
                )
    print(table([json.loads(path.read_bytes()) for path in sorted(kept.glob("*.json"))]))


if __name__ == "__main__":
    main()
