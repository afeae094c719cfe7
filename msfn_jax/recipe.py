"""MSFN as a stage: on pairs or on clean images with synthetic noise, and as MSFN-U with unpaired images mixed in."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from ml_collections import ConfigDict

from denoise_jax.feed import examples, sources
from denoise_jax.feed.dataset import Dataset
from denoise_jax.feed.sampler import host_share
from denoise_jax.model_folder import StoredModel
from denoise_jax.plan import Plan
from denoise_jax.stage import Batch
from msfn_jax import figures, supervised
from msfn_jax.supervised import DualModel


def plan(config: ConfigDict, noisy: sources.Keyed | None, initial: StoredModel | None) -> Plan:
    model = DualModel.resembling(initial.export, config) if initial else DualModel.from_config(config)
    start = supervised.exported_params(initial.export) if initial else {}
    scaling = initial.scaling if initial else None
    if noisy is not None:
        pairs = Dataset(examples.paired_examples(noisy, config.data.clean), config, scaling=scaling)
    else:
        clean = examples.clean_examples(config.data.clean)
        pairs = Dataset(clean, config, examples.SyntheticNoise.for_examples(config.data.noise, clean), scaling)
    unpaired = None
    if config.data.unpaired:
        extra = examples.noisy_examples(sources.open_source(config.data.unpaired, "noisy"))
        unpaired = Dataset(extra, config, scaling=pairs.scaling)
    stage = supervised.stage(model, config, pairs.scaling.colours, partial(_batches, config, pairs, unpaired), start)
    fingerprint = pairs.fingerprint + (unpaired.fingerprint if unpaired else "")
    return Plan(pairs, fingerprint, [stage], {}, partial(figures.sections, model, pairs))


def _batches(config: ConfigDict, pairs: Dataset, unpaired: Dataset | None, start: int) -> Iterator[Batch]:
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
        yield {
            "noisy": np.concatenate([batch["noisy"] for batch in batches]),
            # An unpaired example's "clean" is a stand-in that the loss masks out.
            "clean": np.concatenate([batch.get("clean", batch["noisy"]) for batch in batches]),
            "is_paired": np.concatenate([np.full(len(batch["noisy"]), "clean" in batch) for batch in batches]),
        }
