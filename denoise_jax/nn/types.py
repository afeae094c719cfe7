"""Names for Flax's nested dicts of arrays."""

from typing import Any

import jax

Params = dict[str, Any]
BatchStats = dict[str, Any]  # Batch norm's running means and variances; empty for a network without it.
Variables = dict[str, Any]  # Collections by name: "params", and perhaps "batch_stats".
Metrics = dict[str, jax.Array]  # Scalars.
