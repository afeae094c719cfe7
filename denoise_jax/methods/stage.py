"""The contract between a method and the training loop."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import jax

from denoise_jax.images.scaling import Scaling
from denoise_jax.methods.export import Export
from denoise_jax.nn.types import Metrics

Results = Mapping[str, Export]  # Of the stages so far, by name.
Step = Callable[[Any, Any, jax.Array], tuple[Any, Metrics]]


@dataclass(frozen=True, kw_only=True)
class Stage[State, StageBatch]:
    """One run of the loop. With 0 steps, it exports the state that `init` gives.

    State and batch are pytrees of arrays, usually `flax.struct` dataclasses. A batch's have a row for each example.
    """

    name: str
    steps: int
    batch_size: int
    batch_size_key: str  # Where the config sets it, for messages.
    scaling: Scaling  # Stored with the stage's model.
    init: Callable[[jax.Array, Results], State]
    # This host's share of each batch from the given step on. A batch depends on the seed and its step alone.
    batches: Callable[[int], Iterator[StageBatch]]
    # Pure. It sees one device's share of a batch, with a random key for each example. Its metrics include "loss".
    step: Callable[[State, StageBatch, jax.Array], tuple[State, Metrics]]
    export: Callable[[State], Export]
    is_previewed: bool = True  # Whether TensorBoard shows its model at work, which compiles that network once more.
    is_validated: bool = True  # False if its model is only that of the stage before.
    keeps_best: bool = False  # Also the model that scored best on `data.validation`. Never in a blind method.
    resume: Callable[[State], State] = lambda state: state  # Brings a stored state up to date with `steps`.


def holding_stage(name: str, export: Export, scaling: Scaling) -> Stage[tuple[()], tuple[()]]:
    """Trains nothing. It puts a finished model into the run, where `--stage` and an assessment can choose it."""
    return Stage(
        name=name,
        steps=0,
        batch_size=0,
        batch_size_key="",
        scaling=scaling,
        init=lambda key, results: (),
        batches=lambda start: iter(()),
        step=lambda state, batch, keys: (state, {}),
        export=lambda state: export,
        is_previewed=False,
    )
