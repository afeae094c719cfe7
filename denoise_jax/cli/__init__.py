"""The `denoise-jax` command: flags, verbs, progress bars and signals."""
