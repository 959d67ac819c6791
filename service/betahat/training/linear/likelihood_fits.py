"""Fits of a problem's folds by Newton's method: along a path of penalties, and by maximum likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from betahat.solvers.active_set import widen
from betahat.solvers.continuation import better_of, extrapolated
from betahat.solvers.factor import not_converged
from betahat.solvers.newton import EXACT, Fitting, Point, Tolerance, minimise, visit
from betahat.solvers.penalty import Penalty
from betahat.solvers.spectrum import row_spectrum
from betahat.training.design.block import Block
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.passes import LocalPasses
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.firth import FirthLikelihood
from betahat.training.linear.likelihood import FoldObjective, Likelihood


class PenalisedFits(NamedTuple):
    """Fits of one fold's `terms`: the mean loss plus the penalty `unit` times each of the falling `strengths`."""

    fold: Fold
    terms: np.ndarray
    unit: Penalty
    strengths: np.ndarray


def _free(usable: np.ndarray, outputs: int, settled: np.ndarray) -> np.ndarray:
    """Shape (outputs, positions). `settled` marks the positions whose penalty leaves only one best fit.

    Adding the same to every class changes no probability, so elsewhere the first class is held at zero.
    """
    free = np.tile(usable, (outputs, 1))
    if outputs > 1:
        free[0] &= settled
    return free


def _settled(penalty: Penalty) -> np.ndarray:
    return penalty.l1 + penalty.l2 > 0


def _converged(point: Point) -> Point:
    if not point.converged:
        raise not_converged("fit")
    return point


def _centred_over_classes(coefficients: np.ndarray, unit: Penalty) -> np.ndarray:
    """A penalised fit has coefficients for every class, so those that no penalty settles are made to sum to zero."""
    if coefficients.shape[-2] > 1:
        loose = coefficients[..., ~_settled(unit)]
        coefficients[..., ~_settled(unit)] = loose - loose.mean(axis=-2, keepdims=True)
    return coefficients


class LikelihoodFits:
    def __init__(self, problem: TrainingProblem, firth: bool = False) -> None:
        self.problem = problem
        self.firth = firth
        self.class_weights = problem.rows.class_weights
        self.family = problem.family
        self.likelihood = self._plain = Likelihood.of(problem, problem.family)
        if self.class_weights:
            self.likelihood = self.likelihood.with_class_weights(self.class_weights)
        if firth:
            self.likelihood = FirthLikelihood(self.family, self.likelihood.passes, problem.segment_weights)
        self._no_penalty = Penalty.none(problem.design.size)

    def objective(self, fold: Fold, terms: np.ndarray, unit: Penalty | None = None) -> FoldObjective:
        usable = np.zeros(len(fold.usable), bool)
        usable[fold.with_intercept(terms)] = True
        membership = np.zeros(len(self.likelihood.segment_weights))
        membership[list(fold.split.train)] = 1
        free = _free(usable, self.family.outputs, _settled(unit or self._no_penalty))
        return FoldObjective(self.likelihood, fold.basis, fold.sizes, membership, free)

    def starts(self, folds: Sequence[Fold], objectives: list[FoldObjective], penalties: list[Penalty]) -> list[Point]:
        """The fit of the target's mean or, with many rows, the fit to a subsample."""
        guesses = []
        for fold, objective, penalty in zip(folds, objectives, penalties, strict=True):
            guess = np.zeros(objective.free.shape)
            guess[:, 0] = self.problem.rows.start(self.problem.target_mean(fold))
            guesses.append(penalty.clip(guess[objective.free]))
        if subsample := self.likelihood.subsample:
            # A subsample may be separable where the whole is not, so it always gets a slight penalty.
            slight = self.likelihood.segment_weights.sum() / subsample.segment_weights.sum() / folds[0].rows

            def rough(objective: FoldObjective, guess: np.ndarray, penalty: Penalty) -> Fitting[Point]:
                objective = objective.on(subsample)
                least = np.where(objective.positions > 0, slight * objective.sizes.min(initial=1) ** 2, 0)
                start = yield from visit(objective, guess)
                steadied = penalty._replace(l2=np.maximum(penalty.l2, least))
                return (yield from minimise(objective, start, steadied, Tolerance(1e-3)))

            guesses = [point.w for point in subsample.run(list(map(rough, objectives, guesses, penalties)))]
        return self.likelihood.run(list(map(visit, objectives, guesses)))

    def strongest_l1(self) -> float:
        """The least strength of a pure L1 penalty at which every penalised coefficient of the full fit is zero."""
        fold = self.problem.full_fit
        unit = self.problem.penalty(fold, l1_ratio=1.0)
        empty = self.objective(fold, fold.terms[unit.l1[fold.terms] == 0], unit)
        bounds = unit.scaled(0).take(empty.positions)
        [start] = self.starts([fold], [empty], [bounds])
        [null] = self.likelihood.run([minimise(empty, start, bounds, EXACT)])
        full = self.objective(fold, fold.terms, unit)
        [point] = self.likelihood.run([visit(full, empty.coefficients(null.w)[full.free])])
        factors = unit.l1[full.positions]
        return float((abs(point.gradient[factors > 0]) / factors[factors > 0]).max(initial=0))

    def paths(self, fits: Sequence[PenalisedFits], exact: bool) -> list[np.ndarray]:
        """For each, its coefficients in the shape (strengths, outputs, positions).

        Unless `exact`, they are only close enough to rank the candidates, and `polish` then finishes the chosen one.
        """
        objectives = [self.objective(fit.fold, fit.terms, fit.unit) for fit in fits]
        units = [fit.unit.take(objective.positions) for fit, objective in zip(fits, objectives, strict=True)]
        strongest = [unit.scaled(fit.strengths[0]) for fit, unit in zip(fits, units, strict=True)]
        starts = self.starts([fit.fold for fit in fits], objectives, strongest)
        # A guess saves Newton steps but takes a pass, which with many rows costs more than they do.
        guesses = self.likelihood.subsample is None

        def follow(fit: PenalisedFits, objective: FoldObjective, unit: Penalty, point: Point) -> Fitting[np.ndarray]:
            path, strengths = np.zeros((len(fit.strengths), *objective.free.shape)), fit.strengths.tolist()
            solved: list[np.ndarray] = []
            for index, strength in enumerate(strengths):
                tolerance = (
                    EXACT if exact else Tolerance(float(np.clip(1e-3 * strength / objective.scale, 1e-10, 1e-6)))
                )
                penalty = unit.scaled(strength)
                if guesses and (guess := extrapolated(strengths[: index + 1], solved, penalty)) is not None:
                    point = yield from better_of(objective, point, guess, penalty)
                point = _converged((yield from minimise(objective, point, penalty, tolerance)))
                solved = [*solved[-2:], point.w]
                path[index][objective.free] = point.w
                self.problem.context.progress.reach(index / len(path))
            return _centred_over_classes(path, fit.unit)

        return self.likelihood.run(list(map(follow, fits, objectives, units, starts)))

    def polish(self, fits: Sequence[PenalisedFits], near: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each fit at its one strength, exactly, from coefficients near it."""

        def finish(fit: PenalisedFits, coefficients: np.ndarray) -> Fitting[np.ndarray]:
            objective = self.objective(fit.fold, fit.terms, fit.unit)
            held_at_zero = np.where(objective.free[0], 0, coefficients[0])
            start = yield from visit(objective, (coefficients - held_at_zero)[objective.free])
            penalty = fit.unit.take(objective.positions).scaled(fit.strengths[0])
            point = _converged((yield from minimise(objective, start, penalty, EXACT)))
            return _centred_over_classes(objective.coefficients(point.w), fit.unit)

        return self.likelihood.run(list(map(finish, fits, near)))

    def plain_loss(self, objective: FoldObjective, point: Point) -> float:
        """The family's own mean loss at that point, with no correction and no class weights."""
        return point.loss if self.likelihood is self._plain else self._plain.evaluate([(objective, point.w)])[0][0]

    def null_deviance(self) -> float:
        """That of the fit with no terms but the intercept and the offset."""
        rows, fold = self.problem.rows, self.problem.full_fit
        if rows.classes and rows.offsets is None and (fold.intercept or self.family.is_canonical):
            trains = rows.partition.trains
            weights = np.bincount(rows.actual[trains], None if rows.fit_weights is None else rows.fit_weights[trains])
            return -2 * special.xlogy(weights, weights / fold.weight if fold.intercept else 1 / rows.classes).sum()
        empty = self.objective(fold, fold.terms[:0]).on(self._plain)
        guess = rows.start(self.problem.target_mean(fold))[: len(empty.sizes)]
        [start] = self._plain.run([visit(empty, guess)])
        [null] = self._plain.run([minimise(empty, start, Penalty.none(len(guess)), EXACT)])
        return 2 * fold.weight * null.loss


class WidePath:
    """Exact fits with more terms than rows, on as few columns as the penalty allows."""

    def __init__(self, fits: LikelihoodFits, wanted: PenalisedFits) -> None:
        self._family, self._progress = fits.likelihood.family, fits.problem.context.progress
        self._fold, self._strengths = wanted.fold, wanted.strengths
        self._rows = fits.problem.rows_of(wanted.fold)
        self._columns = self._rows.terms()
        self._weights = self._rows.weights
        if fits.class_weights:
            self._weights = self._weights * np.array(fits.class_weights)[self._rows.y]
        self._positions = np.r_[0, wanted.fold.terms]
        self._unit, self._scale = wanted.unit, fits.likelihood.scale

    def coefficients(self) -> np.ndarray:
        """Shape (strengths, outputs, positions)."""
        unit = self._unit.take(self._positions)
        is_plain_ridge = unit.is_smooth and (unit.l2[1:] == 1).all()
        path = np.zeros((len(self._strengths), self._family.outputs, self._fold.design.size))
        path[..., self._positions] = self._ridge() if is_plain_ridge else self._on_working_sets(unit)
        return _centred_over_classes(path, self._unit)

    def _fit(self, columns: np.ndarray, start: np.ndarray, penalty: Penalty) -> np.ndarray:
        """`start` and `penalty` cover the intercept and then the columns."""
        rows, fold = self._rows, self._fold
        chunk = Chunk(Block.of(columns), rows.y, np.zeros(len(rows.y), np.int8), self._weights, offsets=rows.offsets)
        passes = LocalPasses([chunk], 1, self._progress)
        likelihood = Likelihood(self._family, passes, np.array([fold.weight]), self._scale)
        sizes = np.sqrt(chunk.x.squares(rows.weights) / fold.weight)
        free = _free(np.r_[fold.intercept, np.ones(len(columns), bool)], self._family.outputs, _settled(penalty))
        objective = FoldObjective(likelihood, sparse.eye_array(len(sizes), format="csc"), sizes, np.ones(1), free)
        penalty = penalty.take(objective.positions)
        [point] = likelihood.run([visit(objective, penalty.clip(start[free]))])
        [point] = likelihood.run([minimise(objective, point, penalty, EXACT)])
        return objective.coefficients(_converged(point).w)

    def _ridge(self) -> list[np.ndarray]:
        """An L2 fit lies in the span of the rows, and a rotation does not change its penalty."""
        values, vectors = row_spectrum(self._columns)
        rotated, back = (vectors * np.sqrt(values)).T.copy(), self._columns @ (vectors / np.sqrt(values))
        unit = Penalty.none(len(values) + 1)._replace(l2=np.r_[0, np.ones(len(values))])
        current, path = np.zeros((self._family.outputs, len(values) + 1)), []
        for strength in self._strengths:
            current = self._fit(rotated, current, unit.scaled(strength))
            path.append(np.hstack([current[:, :1], current[:, 1:] @ back.T]))
        return path

    def _pulls(self, coefficients: np.ndarray, working: np.ndarray, unit: Penalty) -> np.ndarray:
        """The strength below which each column would enter."""
        linear = coefficients[:, :1] + coefficients[:, working + 1] @ self._columns[working] + self._rows.offsets
        slopes = self._family.losses_and_slopes(linear[None], self._rows.y)[1][0]
        gradients = (slopes * (self._weights / self._fold.weight)) @ self._columns.T
        return abs(gradients).max(axis=0) / np.where(unit.l1[1:] > 0, unit.l1[1:], np.inf)

    def _on_working_sets(self, unit: Penalty) -> list[np.ndarray]:
        always = np.flatnonzero(unit.never_zeroed[1:])
        current, path = np.zeros((self._family.outputs, len(self._positions))), []
        pulls = self._pulls(current, always, unit)
        for strength in self._strengths:
            working = np.union1d(always, np.flatnonzero(current[:, 1:].any(axis=0)))
            complete = False
            while not complete:
                working = widen(working, pulls)
                chosen = np.r_[0, working + 1]
                penalty = unit.take(chosen).scaled(strength)
                current[:, chosen] = self._fit(self._columns[working], current[:, chosen], penalty)
                pulls = self._pulls(current, working, unit)
                complete = np.delete(pulls, working).max(initial=0) <= strength * (1 + 1e-9)
            path.append(current.copy())
        return path
