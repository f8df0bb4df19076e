"""95% confidence intervals for exact match."""

import math

import numpy as np

_Z = 1.959964

Interval = tuple[float, float]


def of_share(right: np.ndarray) -> Interval:
    """Wilson's interval for the share of true values."""
    count, hits = len(right), int(right.sum())
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    margin = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4) / (count + _Z**2)
    return max(middle - margin, 0.0), min(middle + margin, 1.0)


def of_difference(first: np.ndarray, second: np.ndarray) -> Interval:
    """Agresti and Min's interval for the first share less the second, on the same questions."""
    count, wins, losses = (
        len(first) + 2,
        int((first & ~second).sum()) + 0.5,
        int((second & ~first).sum()) + 0.5,
    )
    middle = (wins - losses) / count
    margin = _Z * math.sqrt(wins + losses - (wins - losses) ** 2 / count) / count
    return max(middle - margin, -1.0), min(middle + margin, 1.0)
