"""Scores of many candidates at once: from moments where those suffice, else in one pass."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.families import Family
from betahat.metrics.binary import SMALLEST_PROBABILITY, rank
from betahat.metrics.scored import Scored
from betahat.solvers.bordered import outside
from betahat.training.design.block import Block
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Hat
from betahat.training.linear.covariance import FULL_LEVERAGE

# AUC needs every row's score; a pass gathers no more than this many.
MOST_GATHERED = 1 << 24


class Trial(NamedTuple):
    """Raw coefficients, in the shape (candidates, outputs, positions), and the segments to score them on."""

    coefficients: np.ndarray
    segments: tuple[int, ...]
    # The positions that the coefficients are cut down to, if any. Only in a wide problem.
    positions: np.ndarray | None = None

    def linear_predictors(self, rows: Chunk) -> np.ndarray:
        if self.positions is not None:
            rows = replace(rows, x=Block.of(rows.x.full()[self.positions[1:]]))
        return rows.linear_predictors(self.coefficients)


def score(problem: TrainingProblem, trials: list[Trial], metric: str) -> list[np.ndarray]:
    """Each candidate's metric, for each trial."""
    family = problem.family
    if metric == "auc":
        return _areas(problem, trials)
    if family.is_least_squares and metric in ("mse", "deviance"):
        found = [scores for trial in trials if (scores := _mse_from_moments(problem, trial)) is not None]
        if len(found) == len(trials):
            return found
    sums = problem.passes.run(_loss_sums, trials, family, metric)
    return [sums[index] / problem.segment_weights[list(trial.segments)].sum() for index, trial in enumerate(trials)]


def _mse_from_moments(problem: TrainingProblem, trial: Trial) -> np.ndarray | None:
    """None if the moments lack cross-products, or if subtracting them would lose too many digits."""
    moments = problem.moments_of(trial.segments)
    if moments.cross is None:
        return None
    w = trial.coefficients[:, 0].copy()
    w[:, 0] -= problem.target_shift
    rss = moments.target_squares + np.vecdot(w, w @ moments.cross - 2 * moments.with_target)
    # No row is at two absorbed levels, so they cannot cancel each other.
    span, others = problem.design.level_span, outside(problem.design.level_span, problem.design.size)
    of_levels = np.sqrt(np.einsum("ij,ij,j->i", w[:, span], w[:, span], moments.squares[span]))
    cancelled = (abs(w[:, others]) @ np.sqrt(moments.squares[others]) + of_levels) ** 2 + moments.target_squares
    return rss / moments.sums[0] if (rss > 1e-6 * cancelled).all() else None


def _error_losses(errors: np.ndarray, metric: str) -> np.ndarray:
    return np.abs(errors, out=errors) if metric == "mae" else np.square(errors, out=errors)


def _row_losses(linear: np.ndarray, y: np.ndarray, family: Family, metric: str) -> np.ndarray:
    """From the shape (candidates, outputs, rows) to (candidates, rows)."""
    if metric in ("mse", "mae"):
        return _error_losses(family.link.inverse(linear)[:, 0] - y, metric)
    losses, _ = family.losses_and_slopes(linear, y)
    return np.minimum(losses, -np.log(SMALLEST_PROBABILITY)) if metric == "log_loss" else 2 * losses


def _by_trial(chunk: Chunk, trials: list[Trial]) -> Iterator[tuple[int, Chunk]]:
    """Each trial's index with its rows, in pieces."""
    single = all(len(trial.segments) == 1 for trial in trials)
    by_segment = dict(chunk.by_segment()) if single else {}
    for index, trial in enumerate(trials):
        rows = by_segment.get(trial.segments[0]) if single else chunk.within(trial.segments)
        if rows and rows.rows:
            candidates, outputs, _ = trial.coefficients.shape
            yield from ((index, piece) for piece in rows.pieces(candidates * outputs))


def _loss_sums(chunk: Chunk, trials: list[Trial], family: Family, metric: str) -> dict[int, np.ndarray]:
    sums: dict[int, np.ndarray] = {}
    for index, rows in _by_trial(chunk, trials):
        losses = _row_losses(trials[index].linear_predictors(rows), rows.y, family, metric)
        sums[index] = sums.get(index, 0) + rows.weigh(losses).sum(axis=1)
    return sums


def _gather(chunk: Chunk, trials: list[Trial], family: Family) -> dict[int, list[tuple]]:
    gathered: dict[int, list[tuple]] = {}
    for index, rows in _by_trial(chunk, trials):
        means = family.link.inverse(trials[index].linear_predictors(rows))
        gathered.setdefault(index, []).append((means, rows.y, rows.weights))
    return gathered


def _areas(problem: TrainingProblem, trials: list[Trial]) -> list[np.ndarray]:
    batch = max(1, MOST_GATHERED // (problem.family.outputs * len(problem.rows.positions)))
    areas: list[list[float]] = [[] for _ in trials]
    for start in range(0, max(len(trial.coefficients) for trial in trials), batch):
        live = [index for index, trial in enumerate(trials) if start < len(trial.coefficients)]
        part = [trials[i]._replace(coefficients=trials[i].coefficients[start : start + batch]) for i in live]
        for index, pieces in problem.passes.run(_gather, part, problem.family).items():
            means, y, weights = zip(*pieces, strict=True)
            actual, weight = np.concatenate(y), None if weights[0] is None else np.concatenate(weights)
            areas[live[index]] += [_area(scores, actual, weight) for scores in np.concatenate(means, axis=2)]
    return list(map(np.array, areas))


def _area(scores: np.ndarray, actual: np.ndarray, weights: np.ndarray | None) -> float:
    """From scores in the shape (outputs, rows): the AUC, or its mean over each class against the rest."""
    sides = [actual] if len(scores) == 1 else [actual == index for index in range(len(scores))]
    rankings = [rank(Scored(side, of_class, weights)) for side, of_class in zip(sides, scores, strict=True)]
    found = [ranking.auc for ranking in rankings if ranking.defined]
    return sum(found) / len(found) if found else np.nan


def _leverages(chunk: Chunk, hat: Hat) -> np.ndarray:
    if chunk.x.coded is not None and len(hat.shrinkage) == 1:
        leverages = chunk.x.quadratic((hat.root.T * hat.shrinkage) @ hat.root)[None]
    else:
        whitened = chunk.x.times(hat.root)
        leverages = hat.shrinkage @ np.square(whitened, out=whitened)
    return leverages if hat.counted else chunk.weigh(leverages)


def left_out_errors(chunk: Chunk, coefficients: np.ndarray, hat: Hat) -> np.ndarray:
    """Each row's prediction from all the others, minus its target: its error over one minus its leverage."""
    errors = chunk.linear_predictors(coefficients[:, 0])
    errors -= chunk.y
    room = _leverages(chunk, hat)
    np.subtract(1, room, out=room)
    if room.min(initial=1) < FULL_LEVERAGE:
        room[room < FULL_LEVERAGE] = np.nan
    return np.divide(errors, room, out=errors)


def _left_out_sums(chunk: Chunk, trial: Trial, hat: Hat, metric: str) -> tuple[np.ndarray, ...]:
    rows = chunk.within(trial.segments)
    losses = _error_losses(left_out_errors(rows, trial.coefficients, hat), metric)
    weights = rows.weigh(np.ones(rows.rows))
    sums, counted = losses @ weights, np.full(len(losses), weights.sum())
    if np.isnan(sums).any():
        counted = np.where(np.isnan(losses), 0, weights).sum(axis=1)
        sums = np.nan_to_num(losses, copy=False) @ weights
    return counted, sums, np.square(losses, out=losses) @ weights


def score_left_out(problem: TrainingProblem, trial: Trial, hat: Hat, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Leave-one-out scores and their standard errors."""
    weights, sums, squares = problem.passes.run(_left_out_sums, trial, hat, metric)
    weights = np.where(weights > 0, weights, np.nan)
    means = sums / weights
    return means, np.sqrt(np.maximum(squares / weights - means**2, 0) / (problem.full_fit.rows - 1))
