"""The networks and the noise model that the default preset's stored models of format 1 are made of."""
