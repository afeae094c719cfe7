"""Step 1: smooth patches, and the noise model that is measured on them."""
