"""MSFN's one stage: the denoiser and the degradation model learn together under the dual loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from denoise_jax.accumulation import mean_over_parts
from denoise_jax.config import scaled_steps
from denoise_jax.optimizers import muon
from denoise_jax.stage import (
    Batch,
    Export,
    Metrics,
    Results,
    Stage,
    Tree,
    compute_dtype,
    constructor_arguments,
    jit_once,
    mean_over_devices,
)
from denoise_jax.tiling import TilePolicy
from msfn_jax.losses import dual_loss, primal_loss
from msfn_jax.networks import MSFN, DegradationModel

NAME = "msfn"
# Attention and PCA look at a whole tile, so neighbouring tiles never agree exactly and are blended.
TILES = TilePolicy(size=512, halo=24, blend=48)


@dataclass(frozen=True)
class DualModel:
    """Parameters are keyed "denoiser" and, with dual regression, "degradation"."""

    denoiser: MSFN
    degradation: DegradationModel | None

    @classmethod
    def from_config(cls, config: ConfigDict) -> "DualModel":
        settings = config.model.to_dict()
        if not settings.pop("feedback"):
            settings["feedback_modules"] = 0
        settings["window"] = config.train.crop if settings.pop("local_attention") else 0
        dtype = compute_dtype(config.precision)
        degradation = DegradationModel(config.dual.width, config.dual.blocks, config.model.fold, dtype)
        return cls(MSFN(**settings, dtype=dtype), degradation if config.dual.enabled else None)

    @classmethod
    def resembling(cls, export: Export, config: ConfigDict) -> "DualModel":
        """The networks of an exported model, to fine-tune. The config only says whether to regress back."""
        dtype, remat = compute_dtype(config.precision), export.arguments["remat"] or config.model.remat
        denoiser = MSFN(**{**export.arguments, "remat": remat}, dtype=dtype)
        blocks = export.extras.get("degradation")
        width, count = (
            (len(blocks["db_0"]["Conv_0"]["bias"]), len(blocks)) if blocks else (config.dual.width, config.dual.blocks)
        )
        return cls(denoiser, DegradationModel(width, count, denoiser.fold, dtype) if config.dual.enabled else None)

    def init(self, key: jax.Array, image: jax.Array) -> Tree:
        denoiser_key, degradation_key = jax.random.split(key)
        params = {"denoiser": self.denoiser.init(denoiser_key, image)["params"]}
        if self.degradation:
            params["degradation"] = self.degradation.init(degradation_key, image)["params"]
        return params

    def apply(self, params: Tree, noisy: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        """Every pass's estimate, and each of them re-degraded."""
        estimates = jnp.asarray(self.denoiser.apply({"params": params["denoiser"]}, noisy, method="estimates"))
        if not self.degradation:
            return estimates, None
        redegraded = self.degradation.apply({"params": params["degradation"]}, estimates.reshape(-1, *noisy.shape[1:]))
        return estimates, jnp.asarray(redegraded).reshape(estimates.shape)

    def loss(self, params: Tree, batch: Batch, weights: ConfigDict) -> tuple[jax.Array, Metrics]:
        estimates, redegraded = self.apply(params, batch["noisy"])
        terms = {"primal": primal_loss(estimates, batch["clean"], batch["is_paired"])}
        total = weights.primal_weight * terms["primal"]
        if redegraded is not None:
            terms["dual"] = dual_loss(redegraded, batch["noisy"])
            total += weights.dual_weight * terms["dual"]
        return total, {"loss": total, **terms}

    def export(self, params: Tree) -> Export:
        extras = {name: own for name, own in params.items() if name != "denoiser"}
        return Export("msfn", constructor_arguments(self.denoiser), TILES, {"params": params["denoiser"]}, extras)


def exported_params(export: Export) -> Tree:
    return {"denoiser": export.variables["params"], **export.extras}


def stage(
    model: DualModel, config: ConfigDict, colours: int, batches: Callable[[int], Iterator[Batch]], initial: Tree
) -> Stage:
    """`initial` holds the parameters of whichever networks do not start from scratch."""
    settings = config.train
    steps = scaled_steps(config, settings.steps)
    rate = settings.learning_rate
    optimizer = (
        muon(rate, steps, settings.weight_decay)
        if settings.optimizer == "muon"
        else optax.adam(optax.cosine_decay_schedule(rate, steps))
    )

    def init(key: jax.Array, results: Results) -> Tree:
        fresh = jit_once(model.init, key, jnp.zeros((1, settings.crop, settings.crop, colours)))
        params = {name: initial.get(name, own) for name, own in fresh.items()}
        return {"params": params, "optimizer": jit_once(optimizer.init, params)}

    def step(state: Tree, batch: Batch, keys: jax.Array) -> tuple[Tree, Metrics]:
        def slopes(no_statistics: None, part: Batch) -> tuple[None, Tree]:
            return None, jax.grad(model.loss, has_aux=True)(state["params"], part, config.loss)

        _, (gradients, metrics) = mean_over_parts(slopes, config.microbatches, None, batch)
        updates, optimizer_state = optimizer.update(mean_over_devices(gradients), state["optimizer"], state["params"])
        return {"params": optax.apply_updates(state["params"], updates), "optimizer": optimizer_state}, metrics

    def export(state: Tree) -> Export:
        return model.export(state["params"])

    return Stage(NAME, steps, settings.batch_size, "train.batch_size", init, batches, step, export)
