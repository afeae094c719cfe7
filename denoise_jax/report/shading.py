"""From values to shades of grey, or colours."""

import numpy as np


def shades(plane: np.ndarray, black: float, white: float) -> np.ndarray:
    """RGB from 0 to 1."""
    return np.broadcast_to(np.nan_to_num((plane - black) / ((white - black) or 1)).clip(0, 1), (*plane.shape[:2], 3))


def display_range(plane: np.ndarray) -> tuple[float, float]:
    black, white = np.percentile(plane, [0.2, 99.8])
    return float(black), float(white)
