"""Run and model folders, their format versions and migrations."""
