"""Logistic fits of a problem's folds: along a path of penalties, and by maximum likelihood."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from betahat.solvers.active_set import widen
from betahat.solvers.factor import not_converged
from betahat.solvers.newton import (
    EXACT,
    Fitting,
    Maximum,
    Penalty,
    Point,
    Tolerance,
    maximise,
    minimise,
    together,
    visit,
)
from betahat.training.design.block import Block
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.passes import LocalRows
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.least_squares import row_spectrum
from betahat.training.linear.likelihood import Likelihood, Objective, losses_and_slopes, outputs_for


def penalty_of(c: float, l1_ratio: float, fold: Fold) -> Penalty:
    """scikit-learn weighs the summed loss by C; here the loss is a mean."""
    strength = 1 / (c * fold.weight)
    return Penalty(strength * l1_ratio, strength * (1 - l1_ratio))


def _for_ranking(penalty: Penalty) -> Tolerance:
    """Close enough to rank the candidates of a long path. The chosen one is then made EXACT."""
    return Tolerance(min(1e-6, max(1e-3 * sum(penalty), 1e-10)))


def _free(usable: np.ndarray, outputs: int, penalised: bool) -> np.ndarray:
    # Adding the same to every class changes no probability, so the first class is held at zero
    # wherever no penalty settles the matter.
    free = np.tile(usable, (outputs, 1))
    if outputs > 1:
        free[0, : 1 if penalised else None] = False
    return free


class LogisticFits:
    def __init__(self, problem: TrainingProblem) -> None:
        self.problem = problem
        self.outputs = outputs_for(problem.sample.classes)
        segments = range(problem.partition.holdout + 1)
        weights = np.array([problem.moments[s].sums[0] if s in problem.moments else 0 for s in segments])
        rows, threads = problem.partition.training_rows, problem.sample.settings.threads
        self.likelihood = Likelihood.with_subsample(problem.rows, weights, rows, problem.design.size, threads)

    def objective(self, fold: Fold, terms: np.ndarray, penalised: bool) -> Objective:
        usable = np.zeros(len(fold.usable), bool)
        usable[0], usable[terms] = fold.intercept, True
        membership = np.zeros(len(self.likelihood.segment_weights))
        membership[list(fold.split.train)] = 1
        return Objective(fold.basis, fold.sizes, membership, _free(usable, self.outputs, penalised))

    def starts(
        self, folds: Sequence[Fold], objectives: Sequence[Objective], penalties: Sequence[Penalty]
    ) -> list[Point]:
        """The log-odds of the base rate or, with many rows, the fit to a subsample."""
        guesses = []
        for fold, objective in zip(folds, objectives, strict=True):
            guess = np.zeros(objective.free.shape)
            if self.outputs == 1:
                rate = np.clip(fold.moments.with_target[0] / fold.weight + self.problem.target_shift, 1e-9, 1 - 1e-9)
                guess[0, 0] = np.log(rate / (1 - rate))
            guesses.append(guess[objective.free])
        if subsample := self.likelihood.subsample:
            # A subsample may be separable where the whole is not, so it always gets a slight penalty.
            slight = self.likelihood.segment_weights.sum() / subsample.segment_weights.sum() / folds[0].rows

            def rough(objective: Objective, guess: np.ndarray, penalty: Penalty) -> Fitting[Point]:
                point = yield from visit(objective, guess)
                penalty = Penalty(penalty.l1, max(penalty.l2, slight * objective.sizes.min(initial=1) ** 2))
                return (yield from minimise(subsample, objective, point, penalty, Tolerance(1e-3)))

            guesses = [point.w for point in together(subsample, list(map(rough, objectives, guesses, penalties)))]
        return together(self.likelihood, list(map(visit, objectives, guesses)))

    def strongest_l1(self) -> float:
        """The least L1 penalty at which every coefficient is zero."""
        fold = self.problem.folds[0]
        empty, full = self.objective(fold, fold.terms[:0], True), self.objective(fold, fold.terms, True)
        start = self.starts([fold], [empty], [Penalty()])[0]
        null = together(self.likelihood, [minimise(self.likelihood, empty, start, Penalty(), EXACT)])[0]
        point = together(self.likelihood, [visit(full, empty.spread(null.w)[full.free])])[0]
        return float(abs(point.gradient * full.penalised).max(initial=0))

    def paths(
        self, folds: Sequence[Fold], terms: Sequence[np.ndarray], cs: np.ndarray, l1_ratio: float, exact: bool
    ) -> list[np.ndarray]:
        """For each fold, coefficients at each of the rising `cs`: candidates by outputs by positions."""
        objectives = [self.objective(fold, own, True) for fold, own in zip(folds, terms, strict=True)]
        penalties = [[penalty_of(c, l1_ratio, fold) for c in cs] for fold in folds]
        starts = self.starts(folds, objectives, [own[0] for own in penalties])

        def walk(objective: Objective, point: Point, own: list[Penalty]) -> Fitting[np.ndarray]:
            path = np.zeros((len(own), *objective.free.shape))
            for index, penalty in enumerate(own):
                tolerance = EXACT if exact else _for_ranking(penalty)
                point = _converged((yield from minimise(self.likelihood, objective, point, penalty, tolerance)))
                path[index][objective.free] = point.w
                if objective is objectives[0]:
                    self.problem.report((index + 1) / len(own))
            return _centre_intercepts(path)

        return together(self.likelihood, list(map(walk, objectives, starts, penalties)))

    def polish(self, near: Sequence[np.ndarray], cs: np.ndarray, l1_ratio: float) -> list[np.ndarray]:
        """Each fold's fit, exactly, from coefficients near it."""

        def finish(fold: Fold, coefficients: np.ndarray, c: float) -> Fitting[np.ndarray]:
            objective = self.objective(fold, fold.terms, True)
            start = coefficients.copy()
            start[:, 0] -= start[0, 0] * (self.outputs > 1)
            point = yield from visit(objective, start[objective.free])
            point = yield from minimise(self.likelihood, objective, point, penalty_of(c, l1_ratio, fold), EXACT)
            return _centre_intercepts(objective.spread(_converged(point).w))

        return together(self.likelihood, list(map(finish, self.problem.folds, near, cs)))

    def maxima(self, folds: Sequence[Fold], terms: Sequence[np.ndarray]) -> list[tuple[Objective, Maximum]]:
        objectives = [self.objective(fold, own, False) for fold, own in zip(folds, terms, strict=True)]
        starts = self.starts(folds, objectives, [Penalty()] * len(folds))
        weights = self.problem.sample.weights
        lightest = 1.0 if weights is None else weights[weights > 0].min()
        fits = [
            maximise(self.likelihood, objective, start, np.log(2) * lightest / fold.weight)
            for fold, objective, start in zip(folds, objectives, starts, strict=True)
        ]
        return list(zip(objectives, together(self.likelihood, fits), strict=True))


def _converged(point: Point) -> Point:
    if not point.converged:
        raise not_converged("logistic fit")
    return point


def _centre_intercepts(coefficients: np.ndarray) -> np.ndarray:
    if coefficients.shape[-2] > 1:
        coefficients[..., 0] -= coefficients[..., 0].mean(axis=-1, keepdims=True)
    return coefficients


def wide_path(problem: TrainingProblem, fold: Fold, cs: np.ndarray, l1_ratio: float) -> np.ndarray:
    """Exact fits with more terms than rows, on as few columns as the penalty allows."""
    rows = problem.rows_of(fold)
    columns, y, weights = rows.terms(), rows.y, rows.weights
    outputs = outputs_for(problem.sample.classes)
    path = np.zeros((len(cs), outputs, problem.design.size))

    def fit(subset: np.ndarray, start: np.ndarray, c: float) -> np.ndarray:
        chunk = Chunk(Block.of(subset), y, weights, np.zeros(len(y), np.int8))
        likelihood = Likelihood(LocalRows([chunk], 1), np.array([fold.weight]))
        sizes = np.sqrt(chunk.x.squares(weights) / fold.weight)
        free = _free(np.r_[fold.intercept, np.ones(len(subset), bool)], outputs, True)
        objective = Objective(sparse.eye_array(len(sizes), format="csc"), sizes, np.ones(1), free)
        point = together(likelihood, [visit(objective, start[free])])[0]
        fitting = minimise(likelihood, objective, point, penalty_of(c, l1_ratio, fold), EXACT)
        return objective.spread(_converged(together(likelihood, [fitting])[0]).w)

    if l1_ratio == 0:
        # An L2 fit lies in the span of the rows, and a rotation does not change its penalty.
        values, vectors = row_spectrum(columns)
        rotated, back = (vectors * np.sqrt(values)).T.copy(), columns @ (vectors / np.sqrt(values))
        current = np.zeros((outputs, len(values) + 1))
        for index, c in enumerate(cs):
            current = fit(rotated, current, c)
            path[index, :, 0], path[index][:, fold.terms] = current[:, 0], current[:, 1:] @ back.T
        return _centre_intercepts(path)

    def slopes_at(coefficients: np.ndarray, working: np.ndarray) -> np.ndarray:
        linear = coefficients[:, :1] + coefficients[:, working + 1] @ columns[working]
        slopes = losses_and_slopes(linear[None], y)[1][0] * (weights / fold.weight)
        return abs(slopes @ columns.T).max(axis=0)

    current, working = np.zeros((outputs, len(columns) + 1)), np.empty(0, int)
    slopes = slopes_at(current, working)
    for index, c in enumerate(cs):
        working = np.flatnonzero(current[:, 1:].any(axis=0))
        while True:
            working = widen(working, slopes)
            chosen = np.r_[0, working + 1]
            current[:, chosen] = fit(columns[working], current[:, chosen], c)
            slopes = slopes_at(current, working)
            if np.delete(slopes, working).max(initial=0) <= penalty_of(c, l1_ratio, fold).l1 * (1 + 1e-9):
                break
        path[index][:, np.r_[0, fold.terms]] = current
    return _centre_intercepts(path)
