"""Scores against clean references, and benchmark submissions."""
