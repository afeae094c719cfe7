"""The selective mechanism of Eq. 7: keep a feature map's principal components."""

import jax
import jax.numpy as jnp

EXACT = jax.lax.Precision.HIGHEST


def eigenvectors(matrices: jax.Array) -> jax.Array:
    """On CPU, one at a time. A batch waits for the thread pool, and hangs if other devices' steps fill that pool."""
    if jax.default_backend() == "cpu":
        return jnp.stack([jnp.linalg.eigh(matrix)[1] for matrix in matrices])
    return jnp.linalg.eigh(matrices)[1]


def keep_principal_components(features: jax.Array, count: int) -> jax.Array:
    """Reconstruct each NHWC image's features from their top `count` principal components.

    The reconstruction is returned, not the scores, whose sign and order are arbitrary. No gradient flows into the
    covariance: the derivative of `eigh` divides by eigenvalue gaps, which are zero on dead or constant channels.
    """
    pixels = features.astype(jnp.float32).reshape(features.shape[0], -1, features.shape[-1])
    mean = pixels.mean(axis=1, keepdims=True)
    centred = pixels - mean
    fixed = jax.lax.stop_gradient(centred)
    covariance = jnp.einsum("npc,npd->ncd", fixed, fixed, precision=EXACT) / pixels.shape[1]
    basis = eigenvectors(covariance)[..., -count:]
    scores = jnp.einsum("npc,nck->npk", centred, basis, precision=EXACT)
    kept = jnp.einsum("npk,nck->npc", scores, basis, precision=EXACT) + mean
    return kept.reshape(features.shape).astype(features.dtype)
