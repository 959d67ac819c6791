"""Automatic grids of penalties."""

import numpy as np

from betahat.training.design.fold import Fold
from betahat.training.options import as_list
from betahat.training.traits import GRID_SIZE

# Nearer to ridge, the penalty that zeroes everything is so large that a grid from it would hold no useful one.
LEAST_RATIO_FOR_GRID = 1e-3


def count_of(strengths: float | list[float] | None) -> int:
    return GRID_SIZE if strengths is None else len(as_list(strengths))


def l1_grid(strongest_l1: float, l1_ratio: float, fold: Fold, min_ratio: float | None) -> np.ndarray:
    """Falling penalties, from the least that zeroes every coefficient."""
    min_ratio = min_ratio or (1e-2 if len(fold.terms) > fold.rows else 1e-4)
    return (strongest_l1 or 1.0) / max(l1_ratio, LEAST_RATIO_FOR_GRID) * np.geomspace(1, min_ratio, GRID_SIZE)


def ridge_grid(fold: Fold) -> np.ndarray:
    """From a penalty that leaves almost nothing of any fit, down to one that barely touches the smallest term."""
    squares = fold.weight * fold.sizes[fold.terms] ** 2 if len(fold.terms) else np.ones(1)
    return np.geomspace(100 * squares.sum(), squares.min() * min(1e-6, 0.01 / fold.rows), GRID_SIZE)
