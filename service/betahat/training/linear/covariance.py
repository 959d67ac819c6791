"""The covariance of a fit's coefficients, as one sandwich over its family's scores.

Let R be the root of the inverse information: R'R = I^-1. Each row has a score s, the gradient of its loss, and R s is
that score whitened. The sandwich I^-1 (sum of s s') I^-1 is then R' M R, where the meat M is the sum of (R s)(R s)'.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from betahat.families import Family
from betahat.training.design.chunks import Chunk
from betahat.training.design.passes import add
from betahat.training.design.problem import TrainingProblem

# A row whose leverage is this close to 1 alone decides a coefficient, so nothing else predicts it.
FULL_LEVERAGE = 1e-10


class Information(NamedTuple):
    """A fit to all training rows, with the root R of its inverse information at a dispersion of 1."""

    # Shapes (outputs, positions) and (sources of error, outputs, positions), for the scaled terms.
    coefficients: np.ndarray
    root: np.ndarray
    # Whether sums may be taken over the raw terms and whitened afterwards, which squares the condition number.
    well_conditioned: bool = True


class Meat(NamedTuple):
    # Shape (sources, sources).
    matrix: np.ndarray
    # Shape (sources, rows): the whitened terms of rows of leverage 1, which have no residual to go by.
    lone_rows: np.ndarray


class _Sandwich(NamedTuple):
    family: Family
    segments: tuple[int, ...]
    # Both for the raw terms.
    coefficients: np.ndarray
    root: np.ndarray
    # A score is divided by one minus its leverage to this power.
    power: float
    # R'R, where leverages and the meat are to be summed by counting codes. That is far quicker with many levels.
    form: np.ndarray | None


def _meat_of_rows(chunk: Chunk, sandwich: _Sandwich) -> tuple[np.ndarray, list[np.ndarray]]:
    family, segments, coefficients, root, power, form = sandwich

    def of_piece(rows: Chunk) -> tuple[np.ndarray, list[np.ndarray]]:
        linear = rows.linear_predictors(coefficients)
        curvatures = rows.weigh(family.curvatures(linear, rows.y)[0])
        scores = rows.weigh(family.losses_and_slopes(linear[None], rows.y)[1][0, 0])
        whitened = rows.x.times(root[:, 0]) if form is None else np.empty(0)
        room = 1 - curvatures * (np.einsum("ij,ij->j", whitened, whitened) if form is None else rows.x.quadratic(form))
        lone = room <= FULL_LEVERAGE
        scores /= np.where(lone, np.inf, room) ** power
        lone_rows = [rows.x.take(np.flatnonzero(lone)).times(root[:, 0])]
        if form is not None:
            return rows.x.cross(scores**2), lone_rows
        whitened *= scores
        return whitened @ whitened.T, lone_rows

    return reduce(add, map(of_piece, chunk.within(segments).pieces(len(root) if form is None else 1)))


def meat_of_rows(problem: TrainingProblem, information: Information, power: float) -> Meat:
    """The meat of HC3 (MacKinnon and White, 1985) for a `power` of 1, and of HC2 for 0.5."""
    fold = problem.full_fit
    root = fold.to_raw(information.root)
    counts_codes = problem.design.is_coded and information.well_conditioned
    form = root[:, 0].T @ root[:, 0] if counts_codes else None
    sandwich = _Sandwich(problem.family, fold.split.train, fold.to_raw(information.coefficients), root, power, form)
    matrix, lone_rows = problem.passes.run(_meat_of_rows, sandwich)
    return Meat(root[:, 0] @ matrix @ root[:, 0].T if counts_codes else matrix, np.hstack(lone_rows))


def sandwich_errors(bread: np.ndarray, meat: Meat) -> np.ndarray:
    """Standard errors from R in the shape (sources, coefficients). They are NaN where a lone row moves one."""
    variances = np.vecdot(bread.T, bread.T @ meat.matrix)
    moved = ((bread.T @ meat.lone_rows) ** 2).sum(axis=1) > FULL_LEVERAGE * (bread**2).sum(axis=0)
    return np.where(moved, np.nan, np.sqrt(np.maximum(variances, 0)))
