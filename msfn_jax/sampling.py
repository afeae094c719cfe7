"""MSFN has no noise to sample: its degradation model maps each estimate to one image."""

from typing import Any, NoReturn

from denoise_jax.errors import UserError


def sample_noise(*arguments: Any) -> NoReturn:
    raise UserError(
        "MSFN learns no distribution of noise. To sample one, train the gan2gan preset on the noisy images."
    )
