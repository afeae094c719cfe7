"""Random settings for one simulated example, inside a compiled step."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

MOST_THROWS = 200


class Dice:
    """Hands out numbers from one draw. A key for each would take minutes to compile."""

    def __init__(self, key: jax.Array) -> None:
        settings_key, self._field_key = jax.random.split(key)
        self._throws = jax.random.uniform(settings_key, (MOST_THROWS,), minval=1e-6, maxval=1 - 1e-6)
        self._unused = iter(range(MOST_THROWS))

    def uniform(self, low: ArrayLike = 0.0, high: ArrayLike = 1.0) -> jax.Array:
        return jnp.add(low, (jnp.asarray(high) - low) * self._throws[next(self._unused)])

    def log_uniform(self, low: ArrayLike, high: ArrayLike) -> jax.Array:
        return jnp.exp(self.uniform(jnp.log(low), jnp.log(high)))

    def normal(self) -> jax.Array:
        return ndtri(self.uniform())

    def chance(self, probability: ArrayLike) -> jax.Array:
        return self.uniform() < probability

    def choice(self, shares: jax.Array | tuple[float, ...]) -> jax.Array:
        return (self.uniform() > jnp.cumsum(jnp.asarray(shares))[:-1]).sum()

    def field(self, shape: tuple[int, ...]) -> jax.Array:
        """Standard normal draws."""
        return jax.random.normal(jax.random.fold_in(self._field_key, next(self._unused)), shape)


class PlaneDice(Dice):
    """For one plane of a stack. All get the same settings, and fields with `fixed_share` of their power in common."""

    def __init__(self, key: jax.Array, plane: jax.Array, fixed_share: jax.Array) -> None:
        super().__init__(key)
        self._plane, self._fixed_share = plane, fixed_share

    def field(self, shape: tuple[int, ...]) -> jax.Array:
        key = jax.random.fold_in(self._field_key, next(self._unused))
        fixed, own = (jax.random.normal(own, shape) for own in (key, jax.random.fold_in(key, self._plane)))
        return jnp.sqrt(self._fixed_share) * fixed + jnp.sqrt(1 - self._fixed_share) * own
