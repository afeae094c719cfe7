"""The optimiser of the CPU presets' denoisers."""

from collections import defaultdict
from functools import partial, reduce

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from denoise_jax.nn.types import Params

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
UPDATE_RMS = 0.2  # About Adam's, so that one learning rate serves both.


def muon(learning_rate: float, steps: int | jax.Array, weight_decay: float = 0.0) -> optax.GradientTransformation:
    """Muon on convolution kernels and Adam on the rest, with a short warm-up and a linear decay to zero.

    `optax.contrib.muon` orthogonalises to the same result, with more than twice the arithmetic.
    """
    warmup = steps // 20 + 1

    def schedule(count: ArrayLike) -> jax.Array:  # Not Optax's own, which need `steps` at compile time.
        return learning_rate * jnp.minimum((count + 1) / warmup, (steps - count) / (steps - warmup + 1))

    def labels(params: Params) -> Params:
        return jax.tree.map(lambda leaf: "kernels" if leaf.ndim == 4 else "rest", params)

    kernels = optax.chain(
        optax.trace(0.9, nesterov=True),
        optax.stateless(_orthogonalise_kernels),
        optax.add_decayed_weights(weight_decay),
    )
    directions = optax.partition({"kernels": kernels, "rest": optax.scale_by_adam(b2=0.99, nesterov=True)}, labels)
    return optax.chain(directions, optax.scale_by_learning_rate(schedule))


def _orthogonalise_kernels(updates: optax.Updates, params: optax.Params | None) -> optax.Updates:
    """Kernels of one shape are done as one batch."""
    leaves, structure = jax.tree.flatten(updates)
    alike = defaultdict(list)
    for at, leaf in enumerate(leaves):
        alike[leaf.shape].append(at)
    for shape, members in alike.items():
        matrices = jnp.stack([leaves[at].reshape(-1, shape[-1]) for at in members])
        is_wide = matrices.shape[1] < matrices.shape[2]
        results = _orthogonalise(matrices.mT).mT if is_wide else _orthogonalise(matrices)
        for at, result in zip(members, results, strict=True):
            leaves[at] = UPDATE_RMS * max(result.shape) ** 0.5 * result.reshape(shape)
    return jax.tree.unflatten(structure, leaves)


def _orthogonalise(tall: jax.Array) -> jax.Array:
    """Each Newton-Schulz step multiplies by a polynomial of the small Gram matrix, so only that need be iterated."""
    product = partial(jnp.matmul, precision="highest")  # The iteration amplifies rounding errors 200,000 times.
    tall /= jnp.linalg.norm(tall, axis=(1, 2), keepdims=True) + 1e-8
    (a, b, c), gram, identity = NEWTON_SCHULZ, product(tall.mT, tall), jnp.eye(tall.shape[2])
    factors = []
    for _ in range(ITERATIONS):
        factor = a * identity + b * gram + c * product(gram, gram)
        factors.append(factor)
        gram = product(factor, product(gram, factor))
    return product(tall, reduce(product, factors))
