"""How columns of features are standardised."""

import numpy as np

NOISE = 1e-5  # a spread this small, relative to the values, is float32 rounding


def column_scale(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each column's mean and standard deviation, and whether it varies at all."""
    mean, spread = table.mean(0, np.float64), table.std(0, np.float64)
    return mean, spread, spread > NOISE * np.abs(mean)
