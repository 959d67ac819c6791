"""Coefficient spreads from refits on resampled rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.training.design.problem import TrainingProblem
from betahat.training.rows.rows import TrainingRows

Refit = Callable[[TrainingRows], tuple[TrainingProblem, np.ndarray]]

FEWEST_PRESENT = 0.75


def spreads(problem: TrainingProblem, resamples: int, seed: int, refit: Refit) -> dict[str, Any]:
    """Each coefficient's SD, 95% percentile interval and share of non-zero fits, as outputs by positions."""
    whole, design = problem.folds[0], problem.design
    random = np.random.default_rng([seed, 1])
    draws = []
    for done in range(resamples):
        problem.sample.progress("bootstrap", 0.8 + 0.15 * done / resamples)
        resampled, coefficients = refit(problem.sample.resample(random))
        fold = resampled.folds[0]
        estimates = fold.in_original_units(coefficients)
        # A resample says nothing of a level it lacks, nor of any level if it lacks the baseline.
        estimates[:, whole.usable & ~fold.usable] = np.nan
        for group in design.with_levels:
            span = design.spans[group]
            if (fold.baselines[span] != whole.baselines[span]).any():
                estimates[:, [0, *span]] = np.nan
        draws.append(estimates)
    ordered = np.sort(draws, axis=0)
    counts = (~np.isnan(ordered)).sum(axis=0)
    # A level that so many resamples lack has a row or two, whose spread resampling cannot show.
    known = np.where(counts > max(1, FEWEST_PRESENT * resamples), counts, np.nan)

    def quantile(share: float) -> np.ndarray:
        place = share * np.maximum(counts - 1, 0)[None]
        low, high = (np.take_along_axis(ordered, p.astype(int), 0) for p in (np.floor(place), np.ceil(place)))
        return np.where(np.isnan(known), np.nan, (low + (high - low) * (place % 1))[0])

    deviations = ordered - np.nansum(ordered, axis=0) / known
    return {
        "std": np.sqrt(np.nansum(deviations**2, axis=0) / (known - 1)),
        "interval": np.stack([quantile(0.025), quantile(0.975)], axis=-1),
        "selected": (np.nan_to_num(ordered) != 0).sum(axis=0) / resamples,
    }
