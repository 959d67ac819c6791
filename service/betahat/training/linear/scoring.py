"""Scores of many candidates at once: from moments where those suffice, else in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from betahat.metrics.binary import SMALLEST_PROBABILITY, rank
from betahat.metrics.scored import Scored
from betahat.training.design.block import Block
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.moments import total
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import Hat
from betahat.training.linear.likelihood import apply, losses_and_slopes

Metric = Literal["mse", "mae", "auc", "log_loss"]

# AUC needs every row's score; a pass gathers no more than this many.
MOST_GATHERED = 1 << 24
# A row whose leverage is this close to 1 alone decides a coefficient, so nothing else predicts it.
FULL_LEVERAGE = 1e-10
# A residual sum of squares below this share of the total is rounding, and must not favour one exact fit.
EXACT_FIT = 1e-20


class Trial(NamedTuple):
    """Raw coefficients, as candidates by outputs by positions, and the segments to score them on."""

    coefficients: np.ndarray
    segments: tuple[int, ...]
    # The positions that the coefficients are cut down to, if any. Only in a wide problem.
    positions: np.ndarray | None = None

    def apply(self, rows: Chunk) -> np.ndarray:
        if self.positions is not None:
            rows = replace(rows, x=Block.of(rows.x.full()[self.positions[1:]]))
        return apply(rows, self.coefficients)


def respond(linear: np.ndarray, probabilities: bool) -> np.ndarray:
    """Linear predictors, with outputs on the last axis but one, as predictions."""
    if not probabilities:
        return linear
    return special.expit(linear) if linear.shape[-2] == 1 else special.softmax(linear, axis=-2)


def weight_of(problem: TrainingProblem, segments: Sequence[int]) -> float:
    return sum(problem.moments[segment].sums[0] for segment in segments if segment in problem.moments)


def score(problem: TrainingProblem, trials: list[Trial], metric: Metric, probabilities: bool) -> list[np.ndarray]:
    if metric == "auc":
        return _areas(problem, trials, probabilities)
    if metric == "mse" and not probabilities:
        found = [scores for trial in trials if (scores := _mse_from_moments(problem, trial)) is not None]
        if len(found) == len(trials):
            return found
    sums = problem.rows.run(_loss_sums, trials, metric, probabilities)
    return [sums[index] / weight_of(problem, trial.segments) for index, trial in enumerate(trials)]


def _mse_from_moments(problem: TrainingProblem, trial: Trial) -> np.ndarray | None:
    moments = total([problem.moments[segment] for segment in trial.segments if segment in problem.moments])
    if moments.cross is None:
        return None
    w = trial.coefficients[:, 0].copy()
    w[:, 0] -= problem.target_shift
    rss = moments.target_squares + np.vecdot(w, w @ moments.cross - 2 * moments.with_target)
    cancelled = (abs(w) @ np.sqrt(moments.squares)) ** 2 + moments.target_squares
    return rss / moments.sums[0] if (rss > 1e-6 * cancelled).all() else None


def _error_losses(errors: np.ndarray, metric: Metric) -> np.ndarray:
    return np.square(errors, out=errors) if metric == "mse" else np.abs(errors, out=errors)


def _by_trial(chunk: Chunk, trials: list[Trial]) -> list[tuple[int, Chunk]]:
    if all(len(trial.segments) == 1 for trial in trials):
        parts = dict(chunk.by_segment())
        return [(i, parts[trial.segments[0]]) for i, trial in enumerate(trials) if trial.segments[0] in parts]
    found = [(index, chunk.within(trial.segments)) for index, trial in enumerate(trials)]
    return [(index, rows) for index, rows in found if len(rows.y)]


def _loss_sums(chunk: Chunk, trials: list[Trial], metric: Metric, probabilities: bool) -> dict[int, np.ndarray]:
    sums = {}
    for index, rows in _by_trial(chunk, trials):
        linear = trials[index].apply(rows)
        if metric == "log_loss":
            losses = np.minimum(losses_and_slopes(linear, rows.y)[0], -np.log(SMALLEST_PROBABILITY))
        else:
            losses = _error_losses(respond(linear, probabilities)[:, 0] - rows.y, metric)
        sums[index] = rows.weigh(losses).sum(axis=1)
    return sums


def _gather(chunk: Chunk, trials: list[Trial], probabilities: bool) -> dict[int, tuple[list, ...]]:
    return {
        index: ([respond(trials[index].apply(rows), probabilities)], [rows.y], [rows.weights])
        for index, rows in _by_trial(chunk, trials)
    }


def _areas(problem: TrainingProblem, trials: list[Trial], probabilities: bool) -> list[np.ndarray]:
    outputs = trials[0].coefficients.shape[1]
    batch = max(1, MOST_GATHERED // (outputs * len(problem.partition.segment_of_row)))
    areas: list[list[float]] = [[] for _ in trials]
    for start in range(0, max(len(trial.coefficients) for trial in trials), batch):
        live = [index for index, trial in enumerate(trials) if start < len(trial.coefficients)]
        part = [trials[i]._replace(coefficients=trials[i].coefficients[start : start + batch]) for i in live]
        for index, (scores, y, weights) in problem.rows.run(_gather, part, probabilities).items():
            actual, weight = np.concatenate(y), None if weights[0] is None else np.concatenate(weights)
            areas[live[index]] += [_area(own, actual, weight) for own in np.concatenate(scores, axis=2)]
    return [np.array(own) for own in areas]


def _area(scores: np.ndarray, actual: np.ndarray, weights: np.ndarray | None) -> float:
    sides = [actual] if len(scores) == 1 else [actual == index for index in range(len(scores))]
    rankings = [rank(Scored(side, own, weights)) for side, own in zip(sides, scores, strict=True)]
    found = [ranking.auc for ranking in rankings if ranking.defined]
    return sum(found) / len(found) if found else np.nan


def leverages(chunk: Chunk, hat: Hat) -> np.ndarray:
    if chunk.x.coded is not None and len(hat.shrinkage) == 1:
        return chunk.weigh(chunk.x.quadratic((hat.root.T * hat.shrinkage) @ hat.root))[None]
    whitened = chunk.x.times(hat.root)
    return chunk.weigh(hat.shrinkage @ np.square(whitened, out=whitened))


def left_out_errors(chunk: Chunk, coefficients: np.ndarray, hat: Hat) -> np.ndarray:
    """Each row's prediction from all the others, minus its target: its error over one minus its leverage."""
    errors = chunk.x.times(coefficients[:, 0])
    errors -= chunk.y
    room = leverages(chunk, hat)
    np.subtract(1, room, out=room)
    if room.min(initial=1) < FULL_LEVERAGE:
        room[room < FULL_LEVERAGE] = np.nan
    return np.divide(errors, room, out=errors)


def _left_out_sums(chunk: Chunk, trial: Trial, hat: Hat, metric: Metric) -> tuple[np.ndarray, ...]:
    rows = chunk.within(trial.segments)
    losses = _error_losses(left_out_errors(rows, trial.coefficients, hat), metric)
    weights = rows.weigh(np.ones(len(rows.y)))
    sums, counted = losses @ weights, np.full(len(losses), weights.sum())
    if np.isnan(sums).any():
        counted = ~np.isnan(losses) @ weights
        sums = np.nan_to_num(losses, copy=False) @ weights
    return counted, sums, np.square(losses, out=losses) @ weights


def score_left_out(problem: TrainingProblem, trial: Trial, hat: Hat, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """Leave-one-out scores and their standard errors."""
    weights, sums, squares = problem.rows.run(_left_out_sums, trial, hat, metric)
    weights = np.where(weights > 0, weights, np.nan)
    means = sums / weights
    return means, np.sqrt(np.maximum(squares / weights - means**2, 0) / (problem.folds[0].rows - 1))


def deviance_of_squares(fold: Fold, rss: np.ndarray) -> np.ndarray:
    """Minus twice the normal log-likelihood, but for a constant from the weights."""
    floor = EXACT_FIT * fold.moments.target_squares or np.finfo(float).tiny * fold.rows
    return fold.rows * (np.log(2 * np.pi * np.maximum(rss, floor) / fold.rows) + 1)


def information_criterion(
    problem: TrainingProblem, fold: Fold, deviance: np.ndarray, df: np.ndarray, by: str, probabilities: bool
) -> np.ndarray:
    """AIC or BIC as R has them, which count the intercepts and, in least squares, the error variance."""
    intercepts = fold.intercept * (problem.sample.classes - 1 if probabilities else 1)
    cost = np.log(fold.rows) if by == "bic" else 2
    if probabilities:
        return deviance + cost * (df + intercepts)
    return deviance - problem.sample.log_weights + cost * (df + intercepts + 1)
