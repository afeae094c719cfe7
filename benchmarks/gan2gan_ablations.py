"""GAN2GAN with one thing changed at a time, each at the same reduced effort. A repeated command resumes."""

import argparse
from pathlib import Path

import jax
import numpy as np
import optax
import sets
from measuring import provenance, table
from ml_collections import ConfigDict

import denoise_jax as dj
from denoise_jax.config import scaled_steps
from denoise_jax.feed import examples
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.inference.model import Model
from denoise_jax.methods.export import Export, StoredModel
from denoise_jax.nn.networks import apply_network
from denoise_jax.nn.optimizers import muon
from denoise_jax.nn.types import Params
from denoise_jax.overrides import override
from denoise_jax.synthetic_noise import KINDS


def variants(default: ConfigDict) -> dict[str, dict[str, str]]:
    steps = default.rounds.steps
    return {
        "default": {},
        "gcbd_rule": {"patches.rule": "gcbd"},
        "no_cycle_loss": {"wgan.cycle_weight": "0"},
        "no_sigmoid": {"wgan.sigmoid": "false"},
        # Each of these takes away something that the default adds to the paper.
        "noisy_targets": {"rounds.target": "noisy"},
        "no_residual_given_back": {"rounds.kept_residual": "0"},
        "adam": {"rounds.optimizer": "adam", "rounds.learning_rate": "1e-3"},
        "three_equal_rounds": {
            "rounds.steps": ",".join([str(sum(steps) // 3)] * 3),
            "rounds.kept_residual": "0.7,0,0.35",
        },
    }


def trained_on_clean_targets(like: Model, config: ConfigDict, clean: Path, kind: str) -> Model:
    """The ceiling: the same network, batches and number of steps, with true targets and fresh noise in every crop."""
    settings, network = config.rounds, like.network
    pictures = examples.clean_examples(str(clean))
    data = Dataset(pictures, config, examples.SyntheticNoise(kind, sets.LEVEL, sets.LEVEL, 1.0), like.scaling)
    steps = sum(scaled_steps(config, own) for own in settings.steps)
    optimizer, batches = (
        muon(settings.learning_rate, steps),
        data.batches("", 0, settings.batch_size, settings.crop, True),
    )

    @jax.jit
    def step(params: Params, state: optax.OptState, batch: Batch) -> tuple[optax.Params, optax.OptState]:
        clean = jax.numpy.asarray(batch.clean)

        def loss(params: Params) -> jax.Array:
            error = apply_network(network, {"params": params}, batch.noisy, batch.channel) - clean
            return ((error / network.noise_stds[0]) ** 2).mean()

        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    first = next(batches)
    params = jax.jit(network.init)(jax.random.key(config.seed), first.noisy, first.channel)["params"]
    state = optimizer.init(params)
    for _ in range(steps):
        params, state = step(params, state, next(batches))
    export = Export.of(network, jax.tree.map(np.asarray, {"params": params}))
    return Model(StoredModel(config.method, like.scaling, export))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for quality.py")
    parser.add_argument("out", type=Path)
    parser.add_argument("--set", default="gaussian")
    parser.add_argument("--config", default="gan2gan")
    parser.add_argument("--effort", type=float, default=0.1)
    parser.add_argument("--variants", nargs="+", choices=variants(dj.get_config("gan2gan")), help="default: all")
    options = parser.parse_args()
    own = sets.prepare(options.data, options.set, options.out / "sets", seed=0)
    noisy, clean = (list(side) for side in zip(*own.pairs().values(), strict=True))

    def configured(changes: dict[str, str]) -> ConfigDict:
        config = dj.get_config(options.config)
        config.effort, config.data.noisy = options.effort, str(own.train)
        for key, text in changes.items():
            override(config, key, text)
        return config

    rows = []
    for name, changes in variants(configured({})).items():
        if options.variants and name not in ("default", *options.variants):
            continue
        run = dj.train(configured(changes), options.out / own.name / name)
        for stage in run.stages if name == "default" else [run.stages[0], run.stages[-1]]:
            rows.append({"variant": name, "stage": stage, "PSNR": sets.mean_psnr(dj.load(run, stage)(noisy), clean)})
    if own.name in KINDS:
        default = dj.load(options.out / own.name / "default")
        ceiling = trained_on_clean_targets(default, configured({}), options.data / sets.TRAIN, own.name)
        rows.append({"variant": "clean_targets", "PSNR": sets.mean_psnr(ceiling(noisy), clean)})
    print(table(rows), table([{**provenance(), "data": own.digest(), "effort": options.effort}]), sep="\n\n")


if __name__ == "__main__":
    main()
