"""Quartiles of values that are sorted already."""

from collections.abc import Callable

import numpy as np


def quartiles_of(count: int, at_ranks: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """By linear interpolation, as in R. `at_ranks` gives the values at some ranks from 0 to `count` - 1."""
    ranks = np.array([0.25, 0.5, 0.75]) * (count - 1)
    low, high = at_ranks(np.floor(ranks).astype(int)), at_ranks(np.ceil(ranks).astype(int))
    return low + (high - low) * (ranks % 1)
