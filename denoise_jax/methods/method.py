"""A method, as the shared code sees it. Making one imports no heavy library, so that configs load at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

if TYPE_CHECKING:
    import jax
    import numpy as np

    from denoise_jax.feed.sources import Source
    from denoise_jax.methods.export import Export, StoredModel
    from denoise_jax.methods.plan import Plan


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
