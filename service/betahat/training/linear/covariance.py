"""The covariance of a fit's coefficients, as one sandwich over its family's scores.

Let R be the root of the inverse information: R'R = I^-1. Each row has a score s, the gradient of its loss, and R s is
that score whitened. The sandwich I^-1 (sum of s s') I^-1 is then R' M R, where the meat M is the sum of (R s)(R s)'.
With clusters, each cluster's scores are summed first. The classical covariance has the dispersion in M's place.
"""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from betahat.families import Family
from betahat.solvers.bordered import Bordered, outside
from betahat.training.design.absorbed_block import AbsorbedBlock
from betahat.training.design.block import Block
from betahat.training.design.chunks import MOST_WORKING_VALUES, Chunk, most_rows
from betahat.training.design.passes import add
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.level_meat import LevelMeat, LevelSources

# A row whose leverage is this close to 1 alone decides a coefficient, so nothing else predicts it.
FULL_LEVERAGE = 1e-10
# Such rows decide a coefficient if they give it this share of its variance, which is well clear of a sum's rounding.
LONE_SHARE = 1e-8
# A clustered variance below this share of the classical one is rounding. Each cluster's scores then sum to zero, as
# when a coefficient compares whole clusters that each have a term of their own.
VANISHED_SHARE = 1e-10
# The clusters' scores are summed with their zeros, up to this many values for each row of a chunk.
FULL_SCORES_A_ROW = 8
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
    # What an absorbed category adds to R.
    levels: LevelSources | None = None

    @property
    def rank(self) -> int:
        return len(self.root) + (int(np.count_nonzero(self.levels.inverse)) if self.levels else 0)


class Meat(NamedTuple):
    # Shape (sources, sources), or its diagonal alone.
    matrix: np.ndarray
    # The degrees of freedom of t and F tests, or None for z and chi-square.
    df: float | None
    # Shape (sources, rows): the whitened terms of rows of leverage 1, which have no residual to go by.
    lone_rows: np.ndarray
    # No spread is left to go by where a variance is below this multiple of the inverse information.
    least_dispersion: float = 0.0
    levels: LevelMeat | None = None
    # Rows of leverage 1 can be as many as an absorbed category's levels, so there they come as a meat of their own.
    lone_meat: "Meat | None" = None

    def times(self, bread: np.ndarray) -> np.ndarray:
        return self.matrix @ bread if self.matrix.ndim == 2 else self.matrix[:, None] * bread

    def scaled(self, factor: float) -> "Meat":
        return self._replace(matrix=factor * self.matrix, levels=self.levels and self.levels.scaled(factor))

    def variances(self, bread: np.ndarray) -> np.ndarray:
        variances = np.einsum("ij,ij->j", bread, self.times(bread))
        if self.levels:
            variances[self.levels.sources.span] += self.levels.added_variances(bread)
        return np.maximum(variances, 0)

    def errors(self, bread: np.ndarray, inverse_information: np.ndarray) -> np.ndarray:
        """Standard errors from R in the shape (sources, coefficients). They are NaN where no residual bears on one."""
        variances = self.variances(bread)
        moved = ((bread.T @ self.lone_rows) ** 2).sum(axis=1) > FULL_LEVERAGE * inverse_information
        if self.lone_meat:
            moved = self.lone_meat.variances(bread) > LONE_SHARE * inverse_information
        return np.where(moved | (variances < self.least_dispersion * inverse_information), np.nan, np.sqrt(variances))


def meat_of(problem: TrainingProblem, information: Information, kind: str) -> Meat:
    """`kind` is classical, cluster, or hc0 to hc3. Corrections and degrees of freedom are those of R's sandwich."""
    sources, rows, levels = len(information.root), problem.full_fit.rows, information.levels
    if kind == "classical":
        unit = Meat(np.ones(sources), information.df, np.empty((sources, 0)))
        return unit._replace(levels=levels and LevelMeat(levels, levels.inverse)).scaled(information.dispersion)
    least_squares = problem.family.is_least_squares
    residual_df = rows - information.rank / problem.family.free_outputs
    if kind == "cluster":
        meat, clusters = _meat_of_clusters(problem, information)
        correction = clusters / (clusters - 1) if clusters > 1 else np.nan
        if least_squares:
            correction *= (rows - 1) / residual_df
        df = clusters - 1 if least_squares else None
        return meat.scaled(correction)._replace(df=df, least_dispersion=VANISHED_SHARE * information.dispersion)
    meat = _meat_of_rows(problem, information, LEVERAGE_POWERS[kind])
    correction = rows / residual_df if kind == "hc1" else 1.0
    return meat.scaled(correction)._replace(df=information.df if least_squares else None)


class _Sandwich(NamedTuple):
    family: Family
    segments: tuple[int, ...]
    # Both for the raw terms.
    coefficients: np.ndarray
    root: np.ndarray
    leverage_power: float
    # Whether a row of weight w is w rows, each with a score and a leverage of its own.
    counted: bool


def _meat_of_rows(problem: TrainingProblem, information: Information, power: float) -> Meat:
    fold, family = problem.full_fit, problem.family
    coefficients, root = fold.to_raw(information.coefficients), fold.to_raw(information.root)
    sandwich = _Sandwich(family, fold.split.train, coefficients, root, power, problem.rows.counted)
    if information.levels:
        return _meat_with_levels(problem, sandwich, information.levels, information.well_conditioned)
    if problem.design.is_coded and information.well_conditioned and family.outputs == 1:
        # Counting codes is far quicker with many levels.
        raw_meat, lone_rows = problem.passes.run(_raw_meat, sandwich, root[:, 0].T @ root[:, 0])
        return Meat(root[:, 0] @ raw_meat @ root[:, 0].T, None, np.hstack(lone_rows))
    matrix, lone_rows = problem.passes.run(_whitened_meat, sandwich)
    return Meat(matrix, None, np.hstack(lone_rows))


def _meat_with_levels(problem: TrainingProblem, sandwich: _Sandwich, levels: LevelSources, sums_raw: bool) -> Meat:
    """Unless it `sums_raw` terms it sums whitened ones, in whose own units R is the identity."""
    root, span, sources = sandwich.root[:, 0], levels.span, len(sandwich.root)
    if not sums_raw:
        span = slice(1 + sources, 1 + sources + len(levels.inverse))
        root = np.eye(sources, span.stop, k=1)
    inverse = levels._replace(span=span).inverse_information(root) if sandwich.leverage_power else None
    of_scores, of_lone_rows = problem.passes.run(_bordered_meats, sandwich, inverse, sums_raw)

    def meat(cross: Bordered) -> Meat:
        matrix, of_levels = LevelMeat.of_rows(levels, cross, root)
        return Meat(matrix, None, np.empty((sources, 0)), levels=of_levels)

    return meat(of_scores)._replace(lone_meat=meat(of_lone_rows["any"]) if of_lone_rows else None)


def _inflation(rows: Chunk, leverages: np.ndarray, sandwich: _Sandwich) -> tuple[np.ndarray, np.ndarray]:
    """What multiplies each row's score, from its leverage at a weight of 1; and the rows of leverage 1."""
    weights = rows.weigh(np.ones(rows.rows))
    multiples = np.sqrt(weights) if sandwich.counted else weights
    if not sandwich.leverage_power:
        return multiples, np.empty(0, int)
    room = 1 - (leverages if sandwich.counted else leverages * weights)
    lone = room <= FULL_LEVERAGE
    return multiples / np.where(lone, np.inf, room) ** sandwich.leverage_power, np.flatnonzero(lone)


def _coded_scores(rows: Chunk, x: Block, sandwich: _Sandwich, inverse_information: Any) -> tuple[np.ndarray, ...]:
    """What multiplies each row's terms `x` in its score; the rows of leverage 1; and their leverages at weight 1."""
    family, linear = sandwich.family, rows.linear_predictors(sandwich.coefficients)
    spreads = x.quadratic(inverse_information) if sandwich.leverage_power else np.ones(rows.rows)
    multiples, lone = _inflation(rows, family.information(linear, rows.y)[0] * spreads, sandwich)
    return multiples * family.losses_and_slopes(linear[None], rows.y)[1][0, 0], lone, spreads[lone]


def _raw_meat(chunk: Chunk, sandwich: _Sandwich, inverse_information: np.ndarray) -> tuple[np.ndarray, list]:
    rows = chunk.within(sandwich.segments)
    scores, lone, _ = _coded_scores(rows, rows.x, sandwich, inverse_information)
    return rows.x.cross(scores**2), [rows.x.take(lone).times(sandwich.root[:, 0])]


def _bordered_meats(chunk: Chunk, sandwich: _Sandwich, inverse_information: Any, sums_raw: bool) -> tuple:
    """The cross-products of the scores and, if there are any, those of the rows of leverage 1."""

    def of_piece(rows: Chunk) -> tuple[Bordered, dict[str, Bordered]]:
        assert isinstance(rows.x, AbsorbedBlock)
        x = rows.x if sums_raw else rows.x.combined(sandwich.root[:, 0])
        scores, lone, spreads = _coded_scores(rows, x, sandwich, inverse_information)
        return x.cross(scores**2), {"any": x.take(lone).cross(1 / spreads)} if len(lone) else {}

    return reduce(add, map(of_piece, chunk.within(sandwich.segments).pieces(1 if sums_raw else len(sandwich.root))))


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
    chunk: Chunk, family: Family, segments: tuple[int, ...], coefficients: np.ndarray, count: int, in_full: bool
) -> tuple[Any, Any]:
    """Shape (clusters, outputs times terms), sparse unless `in_full`; and (clusters, absorbed levels)."""
    rows = chunk.within(segments)
    x, clusters = rows.x, rows.clusters
    assert clusters is not None
    slopes = rows.weigh(family.losses_and_slopes(rows.linear_predictors(coefficients)[None], rows.y)[1][0])
    if in_full:
        parts = [x.others.full_sums_by(clusters, count, of_output).T for of_output in slopes]
        scores = np.hstack(parts) if len(parts) > 1 else parts[0]
    else:
        scores = sparse.hstack([x.others.sums_by(clusters, count, of_output) for of_output in slopes], "csr")
    return scores, x.level_sums_by(clusters, count, slopes[0]) if isinstance(x, AbsorbedBlock) else None


def _meat_of_clusters(problem: TrainingProblem, information: Information) -> tuple[Meat, int]:
    """The meat, and the number of clusters in the training rows."""
    fold, design, clusters = problem.full_fit, problem.design, problem.rows.dependence.clusters
    assert clusters is not None
    coefficients, count = fold.to_raw(information.coefficients), int(clusters.max()) + 1
    in_full = count * design.corner_size <= FULL_SCORES_A_ROW * min(most_rows(design), len(clusters))
    scores, of_levels = problem.passes.run(
        _scores_by_cluster, problem.family, fold.split.train, coefficients, count, in_full
    )
    root, levels = fold.to_raw(information.root), information.levels
    sources, for_levels = len(root), np.ascontiguousarray(root[:, 0, design.level_span].T)
    for_others = root[..., outside(design.level_span, design.size)].reshape(sources, scores.shape[1]).T.copy()
    matrix, with_levels = np.zeros((sources, sources)), np.zeros(for_levels.shape)
    step = max(1, MOST_WORKING_VALUES // max(sources, 1), 2 * design.absorbed_levels)
    for start in range(0, count, step):
        whitened = scores[start : start + step] @ for_others
        if levels:
            whitened += of_levels[start : start + step] @ for_levels
            with_levels += of_levels[start : start + step].T @ whitened
        matrix += whitened.T @ whitened
    level_meat = levels and LevelMeat.of_clusters(levels, of_levels, with_levels)
    present = int(np.count_nonzero(np.bincount(clusters[problem.partition.trains])))
    return Meat(matrix, None, np.empty((sources, 0)), levels=level_meat), present
