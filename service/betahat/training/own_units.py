"""From predictions of what least squares fitted back to the target's own units."""

from dataclasses import replace

import numpy as np

from betahat.families.links import from_logarithm
from betahat.models.fitted import Trees
from betahat.training.fit import Fit
from betahat.training.rows.rows import TrainingRows


def in_own_units(fit: Fit, rows: TrainingRows) -> Fit:
    """The fit with the offset added back to its predictions, and any logarithm undone by Duan's smearing."""
    logarithm = rows.plan.left_side.logarithm
    if not rows.family.is_least_squares or (logarithm is None and rows.offsets is None):
        return fit
    predictions = np.array([fit.predicted, fit.out_of_fold]) + (0 if rows.offsets is None else rows.offsets)
    if logarithm is None:
        return replace(fit, predicted=predictions[0], out_of_fold=predictions[1])
    # Trees fit their own rows too closely for those residuals to show the spread.
    trains, fitted = rows.partition.trains, fit.out_of_fold if isinstance(fit.predictor, Trees) else fit.predicted
    ratios = np.exp(rows.response[trains] - fitted[trains])
    smearing = float(np.average(ratios, weights=None if rows.weights is None else rows.weights[trains]))
    with np.errstate(over="ignore"):
        predicted, out_of_fold = from_logarithm(logarithm, smearing).inverse(predictions)
    return replace(fit, predicted=predicted, out_of_fold=out_of_fold, smearing=smearing)
