"""Applying a trained model to planes, arrays and folders."""
