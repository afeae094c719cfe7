"""Train and score one published result with its paper preset, and print ours beside it. A repeated command resumes.

Further flags, such as --config.microbatches=2, change the settings. docs/benchmarks.md has the rows and DATA's folders.
"""

import argparse
import math
import os
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measuring import provenance, table
from ml_collections import ConfigDict

import denoise_jax as dj
from denoise_jax.evaluation import scoring, submission
from denoise_jax.feed import examples, sources
from denoise_jax.inference.model import Model
from denoise_jax.overrides import apply_overrides

UNFINISHED = 3  # The exit status when the time ran out.
TINY: dict[str, dict[str, Any]] = {
    "gan2gan": {
        **{"wgan.steps": 2, "wgan.batch_size": 2, "wgan.critic_updates": 1, "wgan.critic_widths": (4,)},
        **{"wgan.depths": (3, 3), "wgan.width": 4, "denoiser": "dncnn(3, 4)", "rounds.steps": (2,)},
        "rounds.batch_size": 2,
    },
    "msfn": {
        **{"model.width": 4, "model.blocks": 1, "model.passes": 2, "model.feedback_modules": 1, "dual.blocks": 1},
        **{"dual.width": 4, "train.steps": 2, "train.batch_size": 2, "train.unpaired_per_batch": 1, "train.crop": 16},
    },
}


@dataclass(frozen=True)
class Row:
    preset: str
    data: dict[str, tuple[str, ...]]  # For keys of `data`, folders in DATA.
    published: dict[str, float | None]  # PSNR by test set.
    settings: dict[str, Any] = field(default_factory=dict)
    starts_from: str = ""  # Another row.


def noise(kind: str, level: float) -> dict[str, Any]:
    return {"data.noise.kind": kind, "data.noise.level": float(level)}


GAN2GAN = {
    "gaussian": {15: 31.36, 25: 28.87, 30: 27.87, 50: 25.65},
    "mixture": {15: 42.46, 25: 39.65, 30: 30.41, 50: 29.93},
    "correlated": {15: 31.21, 25: 27.50},
}
TABLE_1 = {10: (37.49, 36.66, 36.95), 30: (32.08, 30.84, 31.93), 50: (29.81, 28.52, 29.63), 70: (28.38, 27.17, 27.98)}
TABLE_4 = {"a": (False, False, 37.97), "b": (False, True, 38.63), "c": (True, False, 39.37)}  # Its row D is msfn_real.
SIDD: dict[str, tuple[str, ...]] = {"noisy": ("sidd_medium",), "clean": ("sidd_medium",)}
ROWS = {
    **{
        f"gan2gan_{kind}_{level}": Row("gan2gan_paper", {"clean": ("train400",)}, {"bsd68": psnr}, noise(kind, level))
        for kind, levels in GAN2GAN.items()
        for level, psnr in levels.items()
    },
    **{
        f"msfn_gaussian_{level}": Row(
            "msfn_paper",
            {"clean": ("div2k", "flickr2k")},
            dict(zip(("kodak24", "cbsd68", "urban100"), psnrs, strict=True)),
            noise("gaussian", level),
        )
        for level, psnrs in TABLE_1.items()
    },
    "msfn_real": Row("msfn_paper_sidd", SIDD, {"sidd_validation": 39.98, "dnd": 40.01, "polyu": 40.68, "nam": 40.81}),
    "msfn_unpaired": Row(
        "msfn_paper_sidd",
        {**SIDD, "unpaired": ("sidd_unpaired",)},
        {"sidd_validation": 40.12, "dnd": 40.12, "polyu": 40.79, "nam": 40.95},
        {"train.steps": 30_000},  # The paper does not say how long it fine-tunes.
        starts_from="msfn_real",
    ),
    **{
        f"msfn_ablation_{name}": Row(
            "msfn_paper_sidd",
            SIDD,
            {"sidd_validation": None, "dnd": psnr},
            {"model.feedback": feedback, "dual.enabled": dual},
        )
        for name, (feedback, dual, psnr) in TABLE_4.items()
    },
}


def configure(row: Row, options: argparse.Namespace, overrides: list[str]) -> ConfigDict:
    config = dj.get_config(row.preset)
    folders = {f"data.{key}": ",".join(str(options.data / name) for name in names) for key, names in row.data.items()}
    config.update_from_flattened_dict({**folders, **row.settings, **(TINY[config.method] if options.tiny else {})})
    config.init_from = str(options.out / row.starts_from) if row.starts_from else ""
    planes = [
        plane
        for key in row.data
        for plane in sources.planes(sources.open_source(config.data[key], "clean" if key == "clean" else "noisy"))
    ]
    # A noisy copy is of floats.
    itemsize = 4 if config.method == "gan2gan" else max(plane.dtype.itemsize for plane in planes)
    megabytes = math.ceil(itemsize * sum(plane.height * plane.width * plane.colours for plane in planes) / 2**20)
    if megabytes <= options.memory_mb:
        config.data.feeder, config.data.memory_mb = "memory", max(config.data.memory_mb, megabytes)
    if unknown := apply_overrides(config, overrides):
        raise dj.UserError(f"Unknown arguments: {unknown}.")
    return config


def score(model: Model, config: ConfigDict, folder: Path, out: Path) -> float | str:
    if not folder.is_dir():
        return f"no {folder}"
    if folder.name == "dnd":  # Its references are secret.
        return f"submit {submission.BENCHMARKS['dnd'](model, folder, out, True)}"
    noisy, clean = sources.open_pairs(str(folder), "test")
    pairs = sources.match(noisy, clean) if noisy else examples.synthetic_pairs(clean, config.data.noise, seed=1)
    return scoring.evaluate(model, pairs)["psnr"]


def train(name: str, options: argparse.Namespace, overrides: list[str], cancel: dj.CancelToken) -> tuple[dj.Run, Any]:
    if earlier := ROWS[name].starts_from:
        train(earlier, options, overrides, cancel)
    config = configure(ROWS[name], options, overrides)
    return dj.train(config, options.out / name, observer=dj.ProgressBars(), cancel=cancel), config


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, help=f"then save and exit with status {UNFINISHED}")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**21
    parser.add_argument("--memory-mb", type=int, default=memory, help="more data is streamed; default: half of all")
    parser.add_argument("--tiny", action="store_true", help="try the script in seconds")
    options, overrides = parser.parse_known_args(arguments)
    cancel = dj.CancelToken()
    timer = threading.Timer(60 * (options.minutes or 0), cancel.cancel)
    if options.minutes:
        timer.start()
    try:
        run, config = train(options.row, options, overrides, cancel)
    except dj.Cancelled:
        print("The time is up. Repeat the command to go on.")
        return UNFINISHED
    finally:
        timer.cancel()
    model = dj.load(run, run.stages[-1])  # The last round, whatever the verdict.
    rows = [
        {
            "row": options.row,
            "set": name,
            "ours": score(model, config, options.data / name, options.out / f"{options.row}_dnd"),
        }
        | {"published": published or "none"}
        for name, published in ROWS[options.row].published.items()
    ]
    changes = " ".join([*["--tiny"] * options.tiny, *overrides]) or "none"
    facts = {**provenance(), "devices": run.record()["devices"], "changes": changes}
    facts["verdict"] = run.assessment().get("verdict", "none")
    print(table(rows), table([facts]), sep="\n\n")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except dj.UserError as error:
        sys.exit(str(error))
