"""The default preset with one thing changed at a time. A repeated command resumes."""

import argparse
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import sets
from measuring import provenance, table

import denoise_jax as dj
from denoise_jax.overrides import override

VARIANTS: dict[str, dict[str, str]] = {
    "default": {},
    "no_wgan": {"wgan.steps": "0"},
    "no_blend": {"rounds.blend": "1"},
    "no_residual_given_back": {"rounds.kept_residual": "0"},
    "noisy_targets": {"rounds.target": "noisy"},
    "adam": {"rounds.optimizer": "adam"},
}
# Rules of the noise fit, each switched off through the constant that sets its strength.
RULES = {
    "no_floor": ("gan2gan_jax.noise.spectra.SMOOTHEST_SHARE", 0.0),
    "no_borrowing": ("gan2gan_jax.noise.spectra.BORROWED_PATCHES", 0),
    "no_smoothness_weights": ("gan2gan_jax.noise.fitting.SLIGHT_DETAIL", 1e6),
    "no_sharpening": ("gan2gan_jax.noise.fitting.SHARPENINGS", 0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for quality.py")
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", help="default: all")
    parser.add_argument("--config", default="gan2gan")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--variants", nargs="+", choices=[*VARIANTS, *RULES], default=[*VARIANTS, *RULES])
    options = parser.parse_args()
    rows = []
    for name in options.sets or sets.names(options.data):
        own = sets.prepare(options.data, name, options.out / "sets", seed=0)
        stored, clean = sets.read_stored(own.noisy), sets.read_folder(own.clean)
        for variant in options.variants:
            config = dj.get_config(options.config)
            config.effort, config.data.noisy = options.effort, str(own.train)
            for key, text in VARIANTS.get(variant, {}).items():
                override(config, key, text)
            with patch(*RULES[variant]) if variant in RULES else nullcontext():
                run = dj.train(config, options.out / f"{name}_{variant}_{options.effort:g}")
            # The last round, whatever the verdict, so that a fallback does not hide a variant's harm.
            results = dj.load(run, run.stages[-1])(list(stored.values()))
            psnr = sets.mean_psnr([sets.on_unit_scale(one) for one in results], [clean[stem] for stem in stored])
            rows.append({"set": name, "variant": variant, "PSNR": psnr, "verdict": run.assessment()["verdict"]})
            print(rows[-1], file=sys.stderr, flush=True)
    print(table(rows), table([{**provenance(), "effort": options.effort}]), sep="\n\n")


if __name__ == "__main__":
    main()
