"""`python -m denoise_jax` is the `denoise-jax` command."""

from denoise_jax.cli.main import run

run()
