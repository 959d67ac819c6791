"""What a fit's covariance gives beside intervals: the matrix itself, and each training row's influence."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from betahat.formula.expressions import FUNCTIONS
from betahat.metrics.scored import Scored
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer, rows_a_tile
from betahat.models.terms import Factor, Term, expanded


def covariance_of(predictor: LinearPredictor) -> tuple[list[Term], np.ndarray]:
    """The terms, the intercept first, and the covariance of their coefficients in original units.

    The matrix has a row for each term of the first output, then for each of the second, and so on. Under clustered
    errors it is NaN between two levels of an absorbed category.
    """
    uncertainty = predictor.uncertainty
    assert uncertainty
    # From coefficients of the scaled terms to those of the model's terms, and then to those of plain powers.
    terms, scales = [(), *predictor.terms], np.r_[1, uncertainty.scales]
    to_original = np.diag(1 / scales)
    to_original[0, 1:] = -uncertainty.centres / uncertainty.scales
    if predictor.centres:
        offsets = {variable: -centre for variable, centre in predictor.centres.items()}
        row_of, multiplied_out = {frozenset(term): row for row, term in enumerate(terms)}, np.zeros(to_original.shape)
        for column, term in enumerate(terms):
            for part, multiple in expanded(term, offsets):
                if frozenset(part) in row_of:
                    multiplied_out[row_of[frozenset(part)], column] = multiple
        to_original = multiplied_out @ to_original
    bread = (uncertainty.root @ to_original.T).reshape(len(uncertainty.root), uncertainty.root.shape[1] * len(terms))
    matrix = bread.T @ uncertainty.times_variances(bread)
    if levels := uncertainty.levels:
        [codes], places = predictor.levels_in((Factor(levels.category),)), np.array(predictor.absorbed_places) + 1
        if levels.covariances is not None:
            shared = levels.covariances[:, codes].T @ bread
            matrix[places] += shared
            matrix[:, places] += shared.T
        variances = matrix[places, places] + levels.variances[codes]
        if levels.are_clustered:
            matrix[places[:, None], places] = np.nan
        matrix[places, places] = variances
    if uncertainty.is_posterior:
        matrix += uncertainty.isotropic * to_original[:, 1:] @ to_original[:, 1:].T
        matrix[0, 0] += uncertainty.intercept_variance
    return terms, matrix


class Influence(NamedTuple):
    leverage: np.ndarray
    cooks_distance: np.ndarray


def influence_of(scorer: Scorer, table: pa.Table, scored: Scored) -> Influence | None:
    """R's `hatvalues` and `cooks.distance` of training rows, for an unpenalised fit with one output."""
    predictor, model = scorer.linear, scorer.model
    uncertainty = predictor.uncertainty if predictor else None
    if predictor is None or uncertainty is None or uncertainty.is_posterior or model.family.outputs > 1:
        return None
    tiles = list(scorer.tiles(table, rows_a_tile(predictor.values_for_interval + 1)))
    linear = np.hstack([predictor.linear_predictors(values, any_missing=True) for values in tiles])
    spreads = np.concatenate([predictor.spreads(values) for values in tiles])
    weights: np.ndarray | float = 1.0
    if scored.weights is not None and not scored.counted:
        weights = scored.weights / model.mean_weight if model.spec.weights_are == "sampling" else scored.weights
    response = FUNCTIONS[model.spec.logarithm](scored.actual.astype(float)) if model.spec.logarithm else scored.actual
    information = model.family.information(linear, response)[0]
    slopes = model.family.losses_and_slopes(linear[None], response)[1][0, 0]
    leverage = np.minimum(weights * information * spreads, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        squared_residuals = weights * slopes**2 / information / uncertainty.dispersion
        room = np.where(leverage > 1 - 1e-10, np.nan, 1 - leverage)
        rank = len(uncertainty.root) + len(predictor.absorbed_places)
        return Influence(leverage, squared_residuals * leverage / (room**2 * rank))
