"""The generators, critics and denoisers."""
