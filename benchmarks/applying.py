"""How fast a grey model is applied: whole commands on each kind of input at two sizes, then warm, through each door."""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import imagecodecs
import numpy as np
import skimage.data
import tifffile
from measuring import DENOISE_JAX, apart, provenance, table, timed

NOISE = 25
STRIP = 512
WARM_SIDE = 2048


def noisy(clean: np.ndarray, rng: np.random.Generator, dtype: type = np.uint8) -> np.ndarray:
    white = np.iinfo(dtype).max
    return (white / 255 * (clean + rng.normal(0, NOISE, clean.shape))).clip(0, white).astype(dtype)


def crops(count: int, side: int, rng: np.random.Generator) -> list[np.ndarray]:
    picture = skimage.data.camera()
    return [picture[y : y + side, x : x + side] for y, x in rng.integers(len(picture) - side, size=(count, 2))]


def write_plane(folder: Path, side: int, rng: np.random.Generator) -> Path:
    strip = np.tile(skimage.data.camera(), (1, -(-side // STRIP)))[:, :side]
    pixels = tifffile.memmap(path := folder / "plane.tif", shape=(side, side), dtype=np.uint16)
    for top in range(0, side, STRIP):
        pixels[top : top + STRIP] = noisy(strip[: side - top], rng, np.uint16)
    pixels.flush()
    return path


def write_movie(folder: Path, frames: int, rng: np.random.Generator) -> Path:
    pixels = np.stack([noisy(crop, rng, np.uint16) for crop in crops(frames, 64, rng)])
    tifffile.imwrite(path := folder / "movie.tif", pixels, imagej=True, metadata={"axes": "TYX"})
    return path


def write_files(folder: Path, count: int, rng: np.random.Generator) -> Path:
    for number, crop in enumerate(crops(count, 32, rng)):
        imagecodecs.imwrite(folder / f"{number:05}.png", noisy(crop, rng))
    return folder


# Each kind of work: how it is written, what it is called, and its two sizes.
WORK: dict[str, tuple[Callable[[Path, int, np.random.Generator], Path], str, tuple[int, int]]] = {
    "plane": (write_plane, "{0}x{0}, 16 bits", (2590, 8192)),
    "movie": (write_movie, "{0:,} frames of 64x64", (500, 5000)),
    "files": (write_files, "{0:,} PNGs of 32x32", (2000, 20_000)),
}


def command(model: str, source: Path, scratch: Path) -> dict[str, float]:
    shutil.rmtree(results := scratch / "results", ignore_errors=True)
    flags = (f"--model={model}", "--config.context=0") if source.stem == "movie" else (f"--model={model}",)
    usage = timed(*DENOISE_JAX, "denoise", source, results, *flags, cache=scratch / "cache")
    return {"seconds": usage.seconds, "peak GiB": usage.gibibytes}


def first_image(scratch: Path) -> list[dict[str, Any]]:
    imagecodecs.imwrite(source := scratch / "one.png", noisy(skimage.data.camera(), np.random.default_rng(0)))
    first, *later = (command("pretrained", source, scratch) for _ in range(4))
    again = {**later[0], "seconds": median(own["seconds"] for own in later)}
    return [{"work": "512x512, pretrained, empty cache", **first}, {"work": "The same again", **again}]


def at_two_sizes(model: str, kind: str, scratch: Path) -> list[dict[str, Any]]:
    """The smaller is done twice, to warm the cache. The larger plane has other tiles, and compiles once more."""
    write, name, (small, large) = WORK[kind]
    rows = []
    for size, times in ((small, 2), (large, 1)):
        with tempfile.TemporaryDirectory() as folder:
            source = apart(write, Path(folder), size, np.random.default_rng(0))
            rows.append({"work": name.format(size), **[command(model, source, scratch) for _ in range(times)][-1]})
    return rows


def warm(model: str, scratch: Path) -> list[dict[str, Any]]:
    """Python and ONNX Runtime on one plane, beside a matrix product. Overlaps of tiles count as work."""
    import jax_steps
    import onnxruntime

    import denoise_jax as dj
    from denoise_jax.nn.networks import apply_network

    rng, loaded, graph = np.random.default_rng(0), dj.load(model), scratch / "model.onnx"
    plane = tifffile.imread(write_plane(scratch, WARM_SIDE, rng)).astype(np.float32)
    timed(*DENOISE_JAX, "export", model, graph, cache=scratch / "cache")
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    _, size, count = loaded.network.tiles.layout(WARM_SIDE, WARM_SIDE)
    tile = apply_network.lower(loaded.network, loaded.variables, np.zeros((1, size, size, 1), "f4"), np.zeros(1, "i4"))
    flops, rate = count**2 * (tile.cost_analysis() or {})["flops"], jax_steps.matrix_product_rate("float32", 1024, 2)[1]
    doors = {"Python": lambda: loaded(plane), "ONNX Runtime": lambda: session.run(None, {"noisy": plane[None, None]})}
    rows = []
    for name, door in doors.items():
        door()
        start = time.perf_counter()
        door()
        seconds = time.perf_counter() - start
        speed = {"megapixels a second": plane.size / seconds / 1e6, "GFLOP/s": flops / seconds / 1e9}
        rows.append({"work": f"{WARM_SIDE}x{WARM_SIDE}, warm, {name}", "seconds": seconds, **speed})
    return [*rows, {"work": "A matrix product", "GFLOP/s": rate}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder, or pretrained")
    parser.add_argument("--work", nargs="+", choices=("first", *WORK, "warm"), default=("first", *WORK, "warm"))
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for kind in options.work:
            if kind == "first":
                rows += first_image(scratch)
            else:
                rows += (
                    apart(warm, options.model, scratch)
                    if kind == "warm"
                    else at_two_sizes(options.model, kind, scratch)
                )
    print(table([provenance()]), table(rows), sep="\n\n")


if __name__ == "__main__":
    main()
