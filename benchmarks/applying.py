"""How fast a grey model is applied: whole commands on each kind of input at two sizes, then warm, through each door."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import imagecodecs
import numpy as np
import skimage.data
import tifffile
from measuring import DENOISE_JAX, apart, milliseconds, provenance, table, timed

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


def write_stack(folder: Path, frames: int, rng: np.random.Generator) -> Path:
    picture = skimage.data.camera()
    pixels = np.stack([noisy(np.roll(picture, at, axis=0)[:256, :256], rng) for at in range(frames)])
    tifffile.imwrite(path := folder / "stack.tif", pixels, imagej=True, metadata={"axes": "TYX"})
    return path


def write_files(folder: Path, count: int, rng: np.random.Generator) -> Path:
    for number, crop in enumerate(crops(count, 32, rng)):
        imagecodecs.imwrite(folder / f"{number:05}.png", noisy(crop, rng))
    return folder


# Each kind of work: how it is written, what it is called, and its two sizes.
WORK: dict[str, tuple[Callable[[Path, int, np.random.Generator], Path], str, tuple[int, int]]] = {
    "plane": (write_plane, "{0}x{0}, 16 bits", (2590, 8192)),
    "movie": (write_movie, "{0:,} frames of 64x64", (500, 5000)),
    "stack": (write_stack, "{0:,} frames of 256x256, with context", (16, 160)),
    "files": (write_files, "{0:,} PNGs of 32x32", (2000, 20_000)),
}


def command(model: str, source: Path, scratch: Path) -> dict[str, float]:
    shutil.rmtree(results := scratch / "results", ignore_errors=True)
    flags = (f"--model={model}", "--config.context=0") if source.stem == "movie" else (f"--model={model}",)
    usage = timed(*DENOISE_JAX, "denoise", source, results, *flags, cache=scratch / "cache")
    return {"seconds": usage.seconds, "peak GiB": usage.gibibytes}


def write_image(folder: Path, rng: np.random.Generator) -> Path:
    imagecodecs.imwrite(path := folder / "one.png", noisy(skimage.data.camera(), rng))
    return path


def write_sizes(folder: Path, rng: np.random.Generator) -> Path:
    picture = np.tile(skimage.data.camera(), (2, 2))
    for number, (height, width) in enumerate(rng.integers(60, 700, (40, 2))):
        imagecodecs.imwrite(folder / f"{number}.png", noisy(picture[:height, :width], rng))
    return folder


# Work that is mostly compiling: how it is written, what it is called, and how often it is repeated.
FIRST = {"first": (write_image, "512x512", 3), "sizes": (write_sizes, "40 PNGs of 40 sizes", 1)}


def first_and_again(kind: str) -> list[dict[str, Any]]:
    write, name, repeats = FIRST[kind]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as scratch:
        source = write(Path(folder), np.random.default_rng(0))
        first, *later = (command("pretrained", source, Path(scratch)) for _ in range(1 + repeats))
    again = {**later[0], "seconds": median(own["seconds"] for own in later)}
    return [{"work": f"{name}, pretrained, empty cache", **first}, {"work": "The same again", **again}]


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
    """Python, napari's job and layers, and ONNX Runtime, beside a matrix product. Overlaps of tiles count as work."""
    import jax_steps
    import onnxruntime
    from napari.components import ViewerModel

    import denoise_jax as dj
    from denoise_jax.napari import layers, work
    from denoise_jax.nn.networks import apply_network

    rng, loaded, graph = np.random.default_rng(0), dj.load(model), scratch / "model.onnx"
    timed(*DENOISE_JAX, "export", model, graph, cache=scratch / "cache")
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])

    def in_napari(planes: np.ndarray) -> None:
        viewer = ViewerModel()
        done = work.apply(layers.whole(viewer.add_image(planes), "Q"), model, dj.Observer(), dj.CancelToken())
        layers.show(viewer, done.selection, done.result, done.residual, done.note)

    doors: dict[str, Callable[[np.ndarray], Any]] = {
        "Python": lambda planes: loaded(planes, "QYX"),
        "napari": in_napari,
        "ONNX Runtime": lambda planes: session.run(None, {"noisy": planes[:, None]}),
    }
    plane, rows = tifffile.imread(write_plane(scratch, WARM_SIDE, rng))[None], []
    for planes in (plane[:, :512, :512], plane, tifffile.imread(write_movie(scratch, 500, rng))):
        _, size, count = loaded.network.tiles.layout(*planes.shape[1:])
        tile = np.zeros((1, size, size, 1), "f4"), np.zeros(1, "i4")
        cost = apply_network.lower(loaded.network, loaded.variables, *tile).cost_analysis() or {}
        for name, door in doors.items():
            seconds = milliseconds({name: partial(door, planes.astype(np.float32))}, lambda: None, 0)[name] / 1000
            rate = len(planes) * count**2 * cost["flops"] / seconds / 1e9
            rows.append({"work": f"{planes.shape}, warm, {name}", "seconds": seconds, "GFLOP/s": rate})
    return [*rows, {"work": "A matrix product", "GFLOP/s": jax_steps.matrix_product_rate("float32", 1024, 2)[1]}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run folder, or pretrained")
    parser.add_argument("--work", nargs="+", choices=(*FIRST, *WORK, "warm"), default=(*FIRST, *WORK, "warm"))
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for kind in options.work:
            if kind in FIRST:
                rows += first_and_again(kind)
            elif kind in WORK:
                rows += at_two_sizes(options.model, kind, scratch)
            else:
                rows += apart(warm, options.model, scratch)
    print(table([provenance()]), table(rows), sep="\n\n")


if __name__ == "__main__":
    main()
