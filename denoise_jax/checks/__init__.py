"""Measuring a result without a reference. A run's verdict and the reports both use these."""
