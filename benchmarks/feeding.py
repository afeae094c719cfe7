"""How many batches a second tf.data makes for `msfn_paper_sidd`, from pairs of large PNGs and from their shards."""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import skimage.data
from measuring import DENOISE_JAX, peak_gibibytes, provenance, table, timed
from PIL import Image

import denoise_jax as dj
from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset

SIZE = (5328, 3000)  # As SIDD's largest: 16 megapixels.
PAIRS = 6


def write_pairs(folder: Path) -> None:
    clean = np.asarray(Image.fromarray(skimage.data.coffee()).resize(SIZE, Image.Resampling.BICUBIC))
    for number in range(PAIRS):
        if not (folder / f"noisy/{number}.png").exists():
            own = np.roll(clean, 500 * number, axis=1)
            noise = 10 * np.random.default_rng(number).standard_normal(own.shape, np.float32)
            dj.write_image(folder / f"clean/{number}.png", own)
            dj.write_image(folder / f"noisy/{number}.png", (own + noise).clip(0, 255).astype(np.uint8))


def measure(source: str, steps: int) -> dict[str, object]:
    config = dj.get_config("msfn_paper_sidd")
    data = Dataset(examples.paired_examples(sources.open_source(source, "noisy"), source), config)
    start, batches = time.monotonic(), data.batches("msfn", 0, config.train.batch_size, config.train.crop, True)
    next(batches)
    first = time.monotonic()
    for _ in itertools.islice(batches, steps):
        pass
    rate = steps / (time.monotonic() - first)
    return {"source": source, "first batch, s": first - start, "batches a second": rate, "GiB": peak_gibibytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=256)
    options = parser.parse_args()
    write_pairs(pairs := options.out / "pairs")
    if not (tiles := options.out / "tiles").exists():
        timed(*DENOISE_JAX, "shard", pairs, tiles)
    rows = [measure(source, options.steps) for source in (f"tfds:{tiles}", str(pairs))]
    print(table(rows), table([provenance()]), sep="\n\n")


if __name__ == "__main__":
    main()
