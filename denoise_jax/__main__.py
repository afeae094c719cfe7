"""`python -m denoise_jax` is the `denoise-jax` command."""

import sys

from denoise_jax.cli.main import main

sys.exit(main())
