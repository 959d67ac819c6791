"""The covariance of a fit's coefficients, as one sandwich over its family's scores.

Let R be the root of the inverse information: R'R = I^-1. Each row has a score s, the gradient of its loss, and R s is
that score whitened. The sandwich I^-1 (sum of s s') I^-1 is then R' M R, where the meat M is the sum of (R s)(R s)'.
With clusters, each cluster's scores are summed first. The classical covariance has the dispersion in M's place.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from betahat.families import Family
from betahat.training.design.chunks import MOST_WORKING_VALUES, Chunk
from betahat.training.design.passes import add
from betahat.training.design.problem import TrainingProblem

# A row whose leverage is this close to 1 alone decides a coefficient, so nothing else predicts it.
FULL_LEVERAGE = 1e-10
# A clustered variance below this share of the classical one is rounding. Each cluster's scores then sum to zero, as
# when a coefficient compares whole clusters that each have a term of their own.
VANISHED_SHARE = 1e-10
# Each score is divided by one minus its row's leverage, to this power (MacKinnon and White, 1985).
LEVERAGE_POWERS = {"hc0": 0.0, "hc1": 0.0, "hc2": 0.5, "hc3": 1.0}


class Information(NamedTuple):
    """A fit to all training rows, with the root R of its inverse information at a dispersion of 1."""

    # Shapes (outputs, positions) and (sources of error, outputs, positions), for the scaled terms.
    coefficients: np.ndarray
    root: np.ndarray
    dispersion: float
    # The residual degrees of freedom of a family that estimates its dispersion.
    df: float | None
    # Whether sums may be taken over the raw terms and whitened afterwards, which squares the condition number.
    well_conditioned: bool = True


class Meat(NamedTuple):
    # Shape (sources, sources), or its diagonal alone.
    matrix: np.ndarray
    # The degrees of freedom of t and F tests, or None for z and chi-square.
    df: float | None
    # Shape (sources, rows): the whitened terms of rows of leverage 1, which have no residual to go by.
    lone_rows: np.ndarray
    # No spread is left to go by where a variance is below this multiple of the inverse information.
    least_dispersion: float = 0.0

    def times(self, bread: np.ndarray) -> np.ndarray:
        return self.matrix @ bread if self.matrix.ndim == 2 else self.matrix[:, None] * bread

    def errors(self, bread: np.ndarray) -> np.ndarray:
        """Standard errors from R in the shape (sources, coefficients). They are NaN where no residual bears on one."""
        variances = np.einsum("ij,ij->j", bread, self.times(bread))
        inverse_information = np.einsum("ij,ij->j", bread, bread)
        moved = ((bread.T @ self.lone_rows) ** 2).sum(axis=1) > FULL_LEVERAGE * inverse_information
        variances = np.maximum(variances, 0)
        return np.where(moved | (variances < self.least_dispersion * inverse_information), np.nan, np.sqrt(variances))


def meat_of(problem: TrainingProblem, information: Information, kind: str) -> Meat:
    """`kind` is classical, cluster, or hc0 to hc3. Corrections and degrees of freedom are those of R's sandwich."""
    sources, rows = len(information.root), problem.full_fit.rows
    if kind == "classical":
        return Meat(np.full(sources, information.dispersion), information.df, np.empty((sources, 0)))
    least_squares = problem.family.is_least_squares
    residual_df = rows - sources / problem.family.free_outputs
    if kind == "cluster":
        matrix, clusters = _meat_of_clusters(problem, information)
        correction = clusters / (clusters - 1) if clusters > 1 else np.nan
        if least_squares:
            correction *= (rows - 1) / residual_df
        df = clusters - 1 if least_squares else None
        return Meat(correction * matrix, df, np.empty((sources, 0)), VANISHED_SHARE * information.dispersion)
    matrix, lone_rows = _meat_of_rows(problem, information, LEVERAGE_POWERS[kind])
    correction = rows / residual_df if kind == "hc1" else 1.0
    return Meat(correction * matrix, information.df if least_squares else None, lone_rows)


class _Sandwich(NamedTuple):
    family: Family
    segments: tuple[int, ...]
    # Both for the raw terms.
    coefficients: np.ndarray
    root: np.ndarray
    leverage_power: float
    # Whether a row of weight w is w rows, each with a score and a leverage of its own.
    counted: bool


def _meat_of_rows(problem: TrainingProblem, information: Information, power: float) -> tuple[np.ndarray, np.ndarray]:
    fold, family = problem.full_fit, problem.family
    coefficients, root = fold.to_raw(information.coefficients), fold.to_raw(information.root)
    sandwich = _Sandwich(family, fold.split.train, coefficients, root, power, problem.rows.counted)
    if problem.design.is_coded and information.well_conditioned and family.outputs == 1:
        # Counting codes is far quicker with many levels.
        raw_meat, lone_rows = problem.passes.run(_raw_meat, sandwich, root[:, 0].T @ root[:, 0])
        return root[:, 0] @ raw_meat @ root[:, 0].T, np.hstack(lone_rows)
    matrix, lone_rows = problem.passes.run(_whitened_meat, sandwich)
    return matrix, np.hstack(lone_rows)


def _inflation(rows: Chunk, leverages: np.ndarray, sandwich: _Sandwich) -> tuple[np.ndarray, np.ndarray]:
    """What multiplies each row's score, from its leverage at a weight of 1; and the rows of leverage 1."""
    weights = rows.weigh(np.ones(rows.rows))
    multiples = np.sqrt(weights) if sandwich.counted else weights
    if not sandwich.leverage_power:
        return multiples, np.empty(0, int)
    room = 1 - (leverages if sandwich.counted else leverages * weights)
    lone = room <= FULL_LEVERAGE
    return multiples / np.where(lone, np.inf, room) ** sandwich.leverage_power, np.flatnonzero(lone)


def _raw_meat(chunk: Chunk, sandwich: _Sandwich, inverse_information: np.ndarray) -> tuple[np.ndarray, list]:
    rows, family = chunk.within(sandwich.segments), sandwich.family
    linear = rows.linear_predictors(sandwich.coefficients)
    leverages = family.information(linear, rows.y)[0]
    if sandwich.leverage_power:
        leverages = leverages * rows.x.quadratic(inverse_information)
    multiples, lone = _inflation(rows, leverages, sandwich)
    scores = multiples * family.losses_and_slopes(linear[None], rows.y)[1][0, 0]
    return rows.x.cross(scores**2), [rows.x.take(lone).times(sandwich.root[:, 0])]


def _whitened_meat(chunk: Chunk, sandwich: _Sandwich) -> tuple[np.ndarray, list]:
    family, (sources, outputs, size) = sandwich.family, sandwich.root.shape

    def of_piece(rows: Chunk) -> tuple[np.ndarray, list]:
        linear = rows.linear_predictors(sandwich.coefficients)
        whitened = rows.x.times(sandwich.root.reshape(-1, size)).reshape(sources, outputs, rows.rows)
        multiples, lone = _inflation(rows, family.leverages(linear, rows.y, whitened), sandwich)
        lone_rows = whitened[:, :, lone].reshape(sources, -1)
        whitened *= multiples * family.losses_and_slopes(linear[None], rows.y)[1][0]
        scores = whitened[:, 0] if outputs == 1 else whitened.sum(axis=1)
        return scores @ scores.T, [lone_rows]

    return reduce(add, map(of_piece, chunk.within(sandwich.segments).pieces(sources * outputs)))


def _scores_by_cluster(
    chunk: Chunk, family: Family, segments: tuple[int, ...], coefficients: np.ndarray, count: int
) -> sparse.csr_array:
    """Shape (clusters, outputs times positions)."""
    rows = chunk.within(segments)
    assert rows.clusters is not None
    slopes = rows.weigh(family.losses_and_slopes(rows.linear_predictors(coefficients)[None], rows.y)[1][0])
    return sparse.hstack([rows.x.sums_by(rows.clusters, count, of_output) for of_output in slopes], "csr")


def _meat_of_clusters(problem: TrainingProblem, information: Information) -> tuple[np.ndarray, int]:
    """The meat, and the number of clusters in the training rows."""
    fold, clusters = problem.full_fit, problem.rows.dependence.clusters
    assert clusters is not None
    coefficients, count = fold.to_raw(information.coefficients), int(clusters.max()) + 1
    scores = problem.passes.run(_scores_by_cluster, problem.family, fold.split.train, coefficients, count)
    root = np.ascontiguousarray(fold.to_raw(information.root).reshape(len(information.root), -1).T)
    matrix, step = np.zeros((root.shape[1],) * 2), max(1, MOST_WORKING_VALUES // root.shape[1])
    for start in range(0, count, step):
        whitened = scores[start : start + step] @ root
        matrix += whitened.T @ whitened
    return matrix, int(np.count_nonzero(np.bincount(clusters[problem.partition.trains])))
