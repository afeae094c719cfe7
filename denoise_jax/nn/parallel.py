"""What a training step must know of the devices it runs on."""

from contextlib import AbstractContextManager

import jax
from jax.typing import DTypeLike

DEVICE_AXIS = "devices"  # Batch norm needs it as `axis_name`, or its statistics are silently per device.


def mean_over_devices[Tree](tree: Tree) -> Tree:
    """Average gradients or metrics inside a step, so that every device makes the same update."""
    return jax.lax.pmean(tree, DEVICE_AXIS)


def true_float32() -> AbstractContextManager[object]:
    """While tracing. Left alone, GPUs multiply float32 as TF32, and TPUs as bfloat16."""
    return jax.default_matmul_precision("float32")


def compute_dtype(precision: str) -> DTypeLike:
    """The type of the networks' inner convolutions. Parameters, first and last layers, PCA and losses are float32."""
    if precision == "auto":
        return "float32" if jax.default_backend() == "cpu" else "bfloat16"
    return precision
