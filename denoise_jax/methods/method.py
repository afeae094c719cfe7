"""A method, as the shared code sees it. Making one imports no heavy library, so that configs load at once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from denoise_jax.config import flatten
from denoise_jax.registry import METHODS

if TYPE_CHECKING:
    import jax
    import numpy as np

    from denoise_jax.feed.sources import Source
    from denoise_jax.methods.export import Export, StoredModel
    from denoise_jax.methods.plan import Plan


@dataclass(frozen=True)
class Training:
    """What a run's record says of how a model was made. It is empty for a model outside its run."""

    config: Mapping[str, Any] = field(default_factory=dict)  # With dotted keys.
    steps: Mapping[str, int] = field(default_factory=dict)  # By stage.
    planes: int = 0
    recipe: int = 0
    stage: str = ""  # The model's.

    @property
    def has_synthetic_noise(self) -> bool:
        return bool(self.config["data.clean"]) and not self.config["data.noisy"]

    @classmethod
    def of(cls, record: Mapping[str, Any], stage: str = "") -> "Training":
        steps = {own["name"]: own["steps"] for own in record["stages"]}
        newer = flatten(METHODS[record["config"]["method"]].defaults())  # Keys that the run's version lacked.
        return cls(newer | record["config"], steps, record["pictures"], record["recipe"], stage)


@dataclass(frozen=True)
class Method:
    # Every key that the method reads, added to `config.shared_defaults`. A config with any other key is refused.
    defaults: Callable[[], ConfigDict]
    # From the config, the noisy images if any were given, and the model that `init_from` names.
    plan: "Callable[[ConfigDict, Source | None, StoredModel | None], Plan]"
    # Raises `UserError` for settings that cannot work, before any image is opened.
    validate: Callable[[ConfigDict], None] = lambda config: None
    # For `model.add_noise`: from a model, a clean plane in model units, its channel and a key, to noise of that shape.
    sample_noise: "Callable[[Export, np.ndarray, int, jax.Array], np.ndarray] | None" = None
    # Other methods whose models its `init_from` accepts.
    starts_from: tuple[str, ...] = ()
    # Models that come with it, by the name that `--model` takes: one folder, or a grey and an RGB one.
    shipped: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    # Raise it when the same config comes to train differently. Runs of an earlier recipe open, but do not resume.
    recipe: int = 1
    # Keys besides `effort` that only set how long it trains. Raising one extends a run.
    length_keys: tuple[str, ...] = ()
    # For the report: sentences for a paper's methods section, and the beginnings of keys that had no effect on a run.
    describe: Callable[[Training], str] | None = None
    unused_keys: Callable[[Training], Sequence[str]] = lambda training: ()
