"""MSFN's one stage: the denoiser and the degradation model learn together under the dual loss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from flax import struct
from ml_collections import ConfigDict

from denoise_jax.config import scaled_steps
from denoise_jax.images.scaling import Scaling
from denoise_jax.methods.export import Export
from denoise_jax.methods.stage import Results, Stage
from denoise_jax.nn.context import Context
from denoise_jax.nn.networks import apply_training, build_network, init_variables, jit_once, with_precision
from denoise_jax.nn.optimizers import muon
from denoise_jax.nn.parallel import compute_dtype
from denoise_jax.nn.state import TrainState
from denoise_jax.nn.types import BatchStats, Metrics, Params, Variables
from denoise_jax.registry import LOSSES
from msfn_jax.losses import dual_loss, primal_loss
from msfn_jax.networks import MSFN, DegradationModel

NAME = "msfn"


class MixedBatch(struct.PyTreeNode):
    """Pairs, and perhaps unpaired images. An unpaired one's `clean` is a stand-in that the loss masks out."""

    noisy: jax.Array
    clean: jax.Array
    channel: jax.Array
    is_paired: jax.Array
    context: Context | None = None


@dataclass(frozen=True)
class DualModel:
    """Parameters are keyed "denoiser" and, with dual regression, "degradation". Batch stats are the denoiser's."""

    denoiser: nn.Module  # An MSFN, or any other denoiser, which counts as a single pass.
    degradation: DegradationModel | None

    @classmethod
    def from_config(cls, config: ConfigDict) -> "DualModel":
        if config.denoiser:
            return cls._around(build_network(config.denoiser, config.precision), config)
        settings = config.model.to_dict()
        if not settings.pop("feedback"):
            settings["feedback_modules"] = 0
        settings["window"] = config.train.crop if settings.pop("local_attention") else 0
        return cls._around(
            MSFN(**settings, dtype=compute_dtype(config.precision), takes_context=bool(config.context)), config
        )

    @classmethod
    def resembling(cls, export: Export, config: ConfigDict) -> "DualModel":
        """The networks of an exported model, to fine-tune. The config only says whether to regress back."""
        denoiser = with_precision(export.network, config.precision)
        if isinstance(denoiser, MSFN) and config.model.remat:
            denoiser = denoiser.clone(remat=True)
        return cls._around(denoiser, config, export.settings.get("degradation"))

    @classmethod
    def _around(cls, denoiser: nn.Module, config: ConfigDict, size: dict[str, int] | None = None) -> "DualModel":
        if not config.dual.enabled:
            return cls(denoiser, None)
        width, blocks = (size["width"], size["blocks"]) if size else (config.dual.width, config.dual.blocks)
        fold = denoiser.fold if isinstance(denoiser, MSFN) else 1
        return cls(denoiser, DegradationModel(width, blocks, fold, compute_dtype(config.precision)))

    def init(self, key: jax.Array, image: jax.Array) -> Variables:
        denoiser_key, degradation_key = jax.random.split(key)
        own = init_variables(self.denoiser, denoiser_key, image)
        params = {"denoiser": own["params"]}
        if self.degradation:
            params["degradation"] = self.degradation.init(degradation_key, image)["params"]
        return {"params": params, "batch_stats": own.get("batch_stats", {})}

    def estimates(self, params: Params, noisy: jax.Array, context: Context | None = None) -> jax.Array:
        """Of every pass of an MSFN."""
        return jnp.asarray(self.denoiser.apply({"params": params["denoiser"]}, noisy, context, method="estimates"))

    def redegraded(self, params: Params, estimates: jax.Array) -> jax.Array | None:
        if not self.degradation:
            return None
        images = estimates.reshape(-1, *estimates.shape[2:])
        return jnp.asarray(self.degradation.apply({"params": params["degradation"]}, images)).reshape(estimates.shape)

    def loss(
        self, settings: ConfigDict, params: Params, batch_stats: BatchStats, batch: MixedBatch
    ) -> tuple[jax.Array, tuple[BatchStats, Metrics]]:
        """Eq. 6. `settings` are the config's `loss`."""
        if isinstance(self.denoiser, MSFN):
            estimates = self.estimates(params, batch.noisy, batch.context)
        else:
            own = params["denoiser"]
            estimate, batch_stats = apply_training(
                self.denoiser, own, batch_stats, batch.noisy, batch.channel, context=batch.context
            )
            estimates = estimate[None]
        distance = LOSSES[settings.distance]
        terms = {"primal": primal_loss(distance, estimates, batch.clean, batch.is_paired)}
        total = settings.primal_weight * terms["primal"]
        if (redegraded := self.redegraded(params, estimates)) is not None:
            terms["dual"] = dual_loss(distance, redegraded, batch.noisy)
            total += settings.dual_weight * terms["dual"]
        return total, (batch_stats, terms)

    def export(self, state: TrainState, **settings: int) -> Export:
        variables = {"params": state.params["denoiser"], "batch_stats": state.batch_stats}
        if not self.degradation:
            return Export.of(self.denoiser, variables, None, **settings)
        size = {"width": self.degradation.width, "blocks": self.degradation.blocks}
        return Export.of(
            self.denoiser, variables, {"degradation": state.params["degradation"]}, degradation=size, **settings
        )


def exported_params(export: Export) -> Params:
    return {"denoiser": export.variables["params"], **export.extras}


def stage(
    model: DualModel,
    config: ConfigDict,
    scaling: Scaling,
    batches: Callable[[int], Iterator[MixedBatch]],
    initial: Export | None,
) -> Stage[TrainState, MixedBatch]:
    """Networks that `initial` lacks start from scratch."""
    settings = config.train
    steps = scaled_steps(config, settings.steps)
    rate = settings.learning_rate
    optimizer = (
        muon(rate, steps, settings.weight_decay)
        if settings.optimizer == "muon"
        else optax.adam(optax.cosine_decay_schedule(rate, steps))
    )

    def init(key: jax.Array, results: Results) -> TrainState:
        variables = jit_once(model.init, key, jnp.zeros((1, settings.crop, settings.crop, scaling.colours)))
        if initial:
            given = exported_params(initial)
            params = {name: given.get(name, own) for name, own in variables["params"].items()}
            variables = {**initial.variables, "params": params}
        return TrainState.create(variables, optimizer)

    def step(state: TrainState, batch: MixedBatch, keys: jax.Array) -> tuple[TrainState, Metrics]:
        return state.descend(optimizer, partial(model.loss, config.loss), batch, config.microbatches)

    return Stage(
        name=NAME,
        steps=steps,
        batch_size=settings.batch_size,
        batch_size_key="train.batch_size",
        scaling=scaling,
        init=init,
        batches=batches,
        step=step,
        export=partial(model.export, context=config.context),
        keeps_best=True,
    )
