"""MSFN as a stage: on pairs or on clean images with synthetic noise, and as MSFN-U with unpaired images mixed in."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from denoise_jax.errors import UserError
from denoise_jax.feed import examples, sources
from denoise_jax.feed.batch import Batch
from denoise_jax.feed.dataset import Dataset
from denoise_jax.feed.sampler import host_share
from denoise_jax.methods.export import StoredModel
from denoise_jax.methods.plan import Plan
from denoise_jax.nn.networks import takes_context
from msfn_jax import figures, supervised
from msfn_jax.supervised import DualModel, MixedBatch


def plan(config: ConfigDict, noisy: sources.Source | None, initial: StoredModel | None) -> Plan:
    model = DualModel.resembling(initial.export, config) if initial else DualModel.from_config(config)
    scaling = initial.scaling if initial else None
    if noisy is not None:
        pairs = Dataset(
            examples.paired_examples(noisy, config.data.clean), config, scaling=scaling, context=config.context
        )
    else:
        clean = examples.clean_examples(config.data.clean)
        pairs = Dataset(
            clean,
            config,
            examples.SyntheticNoise.for_examples(config.data.noise, clean),
            scaling,
            context=config.context,
        )
    if config.context and not (pairs.neighbour_count and takes_context(model.denoiser)):
        raise UserError(
            "context needs stacks whose planes show one scene, and a network that takes it, which the model in "
            "init_from or your denoiser may not. Set it to 0."
        )
    unpaired = None
    if config.data.unpaired:
        extra = examples.noisy_examples(sources.open_source(config.data.unpaired, "noisy"))
        unpaired = Dataset(extra, config, scaling=pairs.scaling)
    batches = partial(_batches, config, pairs, unpaired)
    stage = supervised.stage(model, config, pairs.scaling, batches, initial.export if initial else None)
    return Plan([stage], [pairs, unpaired] if unpaired else [pairs], sections=partial(figures.sections, model, pairs))


def _batches(config: ConfigDict, pairs: Dataset, unpaired: Dataset | None, start: int) -> Iterator[MixedBatch]:
    settings = config.train
    extra = settings.unpaired_per_batch if unpaired else 0
    paired, own = settings.batch_size - extra, host_share(settings.batch_size)
    # A batch is its pairs and then its unpaired images, so a host's share may hold either kind or both.
    parts = []
    if share := range(own.start, min(own.stop, paired)):
        parts.append(pairs.batches("pairs", start, paired, settings.crop, transpose=True, share=share))
    if unpaired and (share := range(max(0, own.start - paired), own.stop - paired)):
        parts.append(unpaired.batches("unpaired", start, extra, settings.crop, transpose=True, share=share))
    for batches in zip(*parts, strict=True):
        yield jax.tree.map(lambda *rows: np.concatenate(rows), *map(_as_mixed, batches))


def _as_mixed(batch: Batch) -> MixedBatch:
    is_paired: Any = np.full(len(batch.noisy), batch.clean is not None)
    return MixedBatch(
        batch.noisy, batch.noisy if batch.clean is None else batch.clean, batch.channel, is_paired, batch.context
    )
