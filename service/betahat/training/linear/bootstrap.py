"""Coefficient spreads from refits on resampled rows."""

from collections.abc import Callable

import numpy as np

from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.rows.rows import TrainingRows

# From resampled rows to their problem, and the coefficients of its scaled terms.
Refit = Callable[[TrainingRows], tuple[TrainingProblem, np.ndarray]]

# A level that more resamples than this lack has a row or two, whose spread resampling cannot show.
FEWEST_PRESENT = 0.75


def bootstrap(problem: TrainingProblem, resamples: int, seed: int, refit: Refit) -> dict[str, np.ndarray]:
    """Each coefficient's SD, 95% percentile interval and share of non-zero fits, in the shape (outputs, positions)."""
    random = np.random.default_rng([seed, 1])
    draws = []
    for done in range(resamples):
        problem.context.progress.reach(done / resamples)
        resampled, coefficients = refit(problem.rows.resample(random))
        draws.append(_comparable(resampled.in_original_units(coefficients), resampled.full_fit, problem.full_fit))
    # NaN sorts last, so each coefficient's first `counts` entries are its estimates.
    ordered = np.sort(draws, axis=0)
    counts = np.count_nonzero(~np.isnan(ordered), axis=0)
    enough = np.where(counts > max(1, FEWEST_PRESENT * resamples), counts, np.nan)

    def quantile(share: float) -> np.ndarray:
        place = share * np.maximum(counts - 1, 0)[None]
        low, high = (np.take_along_axis(ordered, p.astype(int), 0) for p in (np.floor(place), np.ceil(place)))
        return np.where(np.isnan(enough), np.nan, (low + (high - low) * (place % 1))[0])

    deviations = ordered - np.nansum(ordered, axis=0) / enough
    return {
        "std": np.sqrt(np.nansum(deviations**2, axis=0) / (enough - 1)),
        "interval": np.stack([quantile(0.025), quantile(0.975)], axis=-1),
        "selected": np.count_nonzero(np.nan_to_num(ordered), axis=0) / resamples,
    }


def _comparable(estimates: np.ndarray, resampled: Fold, original: Fold) -> np.ndarray:
    """A resample says nothing of a level that it lacks, nor of any level if it lacks the baseline: those are NaN."""
    estimates[:, original.usable & ~resampled.usable] = np.nan
    for group in original.design.groups_with_levels:
        span = original.design.spans[group]
        if (resampled.baselines[span] != original.baselines[span]).any():
            estimates[:, [0, *span]] = np.nan
    return estimates
