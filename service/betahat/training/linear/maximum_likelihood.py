"""Unpenalised fits by Newton's method, and what stands in where no maximum exists.

When some terms tell a few rows' classes apart perfectly, their coefficients have no finite best value, while the
others converge to the fit of the remaining rows. A weak prior on those terms alone keeps every statistic. When a whole
class is told apart nothing remains to converge, and every term gets a penalty.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.errors import Notice
from betahat.families import AnyFamily, Family
from betahat.solvers.bordered import plus_diagonal
from betahat.solvers.factor import not_converged
from betahat.solvers.newton import EXACT, Fitting, Point, maximise, minimise, visit
from betahat.solvers.penalty import Penalty
from betahat.training.design.chunks import Chunk
from betahat.training.design.fold import Fold
from betahat.training.design.problem import TrainingProblem
from betahat.training.linear.candidates import FinalFit, Report
from betahat.training.linear.firth import firth_maximum
from betahat.training.linear.inference import likelihood_report
from betahat.training.linear.likelihood import FoldObjective
from betahat.training.linear.likelihood_fits import LikelihoodFits, PenalisedFits
from betahat.training.linear.within_levels import least_squares_of

# Where a class is separated and nothing can be tuned, as in one fold, L2 with this C stands in.
FALLBACK_C = 1.0
L2_OBJECTIVE = "C * sum(log loss) + |w|^2 / 2"
# The SD of the prior on a separating term's effect: of a level, or of two SDs of a number (Gelman et al., 2008).
PRIOR_SD = 2.5
# A term separates when it moves at least this share as fast as the fastest, on the way to infinity.
SEPARATING_SHARE = 0.01
# A row with a smaller loss than this, far along that way, is separated.
SEPARATED_LOSS = 1e-4
# A mean that differs by this share from a value differs through rounding alone.
AT_AN_END = 1e-12


def separation(problem: TrainingProblem, positions: np.ndarray) -> str:
    if not len(positions):
        return "With more terms than rows, no maximum-likelihood fit exists."
    return f"No maximum-likelihood fit exists: {problem.design.listing(positions)} predicts some rows perfectly."


def separation_warning(problem: TrainingProblem, positions: np.ndarray, consequence: str | None = None) -> Notice:
    message = f"{separation(problem, positions)} {consequence or 'This fit has an L2 penalty, and so no p-values.'}"
    return Notice(code="separation", message=message, columns=problem.design.columns_behind(positions))


class Solution(NamedTuple):
    """One fold's fit."""

    objective: FoldObjective
    point: Point
    # The prior's L2 penalty on each coefficient, and the positions of the terms that separate, fastest first.
    prior: np.ndarray
    separating: np.ndarray
    # Whether a whole class is separated, so that the point is of no use.
    separates_class: bool = False
    # Whether a coefficient is held at one of its limits.
    at_limit: bool = False


def _unseparated_rows(
    chunk: Chunk, family: Family, segments: tuple[int, ...], coefficients: np.ndarray, classes: int
) -> np.ndarray:
    rows = chunk.within(segments)
    losses, _ = family.losses_and_slopes(rows.linear_predictors(coefficients[None]), rows.y)
    return np.bincount(rows.y[losses[0] > SEPARATED_LOSS], minlength=classes)


def _joined(positions: np.ndarray, more: np.ndarray) -> np.ndarray:
    return np.concatenate([positions, more[~np.isin(more, positions)]]) if len(more) else positions


class MaximumLikelihood:
    """The unpenalised fit of the terms at `listed` to all training rows."""

    def __init__(self, fits: LikelihoodFits, listed: np.ndarray) -> None:
        self.fits, self.problem, self.listed = fits, fits.problem, listed
        [self.solution] = self._solve([self.problem.full_fit], [listed], np.empty(0, int))

    def _solve(self, folds: list[Fold], terms: list[np.ndarray], known: np.ndarray) -> list[Solution]:
        """`known` are the positions of terms that separate all the rows, and so also those of any fold."""
        objectives = [
            self.fits.objective(fold, self._independent(fold, listed))
            for fold, listed in zip(folds, terms, strict=True)
        ]
        starts = self.fits.starts(folds, objectives, [Penalty.none(len(objective.sizes)) for objective in objectives])
        fits = [self._fit(*arguments, known) for arguments in zip(folds, objectives, starts, strict=True)]
        return self.fits.likelihood.run(fits)

    def _independent(self, fold: Fold, positions: np.ndarray) -> np.ndarray:
        squares = least_squares_of(self.problem, fold)
        return squares.positions_of(squares.independent(np.flatnonzero(np.isin(squares.terms, np.r_[0, positions]))))

    def _fit(self, fold: Fold, objective: FoldObjective, start: Point, separating: np.ndarray) -> Fitting[Solution]:
        penalty = Penalty.none(len(start.w))
        if self.fits.firth:
            point = yield from firth_maximum(objective, start)
            return Solution(objective, point, penalty.l2, separating)
        effect_units = self._effect_units(fold)[objective.positions]
        separating = _joined(separating, self._plainly_separating(fold))
        # Where the dispersion is free, the target's units would otherwise set the prior's strength.
        evidence = fold.rows / (objective.scale if self.problem.family.estimates_dispersion else 1)
        while True:
            has_prior = np.isin(objective.positions, separating)
            penalty = penalty._replace(l2=np.where(has_prior, (effect_units / PRIOR_SD) ** 2 / evidence, 0))
            point, escape = yield from maximise(objective, start, penalty.l2, self._separated_loss(fold))
            if escape is None:
                break
            speeds = np.where(has_prior | (objective.positions == 0), 0, abs(escape) * effect_units)
            fastest_first = np.argsort(-speeds, kind="stable")
            found = objective.positions[fastest_first[speeds[fastest_first] > SEPARATING_SHARE * speeds.max()]]
            separating = _joined(separating, found)
            if not len(found) or self._separates_class(fold, objective, point):
                return Solution(objective, point, penalty.l2, separating, separates_class=True)
        bounded = self.problem.penalty(fold, 0.0).take(objective.positions)._replace(l2=penalty.l2)
        if np.array_equal(bounded.clip(point.w), point.w):
            return Solution(objective, point, penalty.l2, separating)
        inside = yield from visit(objective, bounded.clip(point.w))
        point = yield from minimise(objective, inside, bounded, EXACT)
        if not point.converged:
            raise not_converged("fit within the limits")
        return Solution(objective, point, penalty.l2, separating, at_limit=True)

    def _plainly_separating(self, fold: Fold) -> np.ndarray:
        """The absorbed levels whose rows all lie at one end of the family's range, or every level if the baseline's do.

        Newton's method would find them too, but only after dozens of passes.
        """
        problem, span = self.problem, self.problem.design.level_span
        if problem.design.absorbed is None:
            return np.empty(0, int)
        weights = fold.moments.sums[span]
        with np.errstate(divide="ignore", invalid="ignore"):
            means, ends = fold.moments.with_target[span] / weights + problem.target_shift, np.array([0.0, 1.0])
            ends = ends[np.isinf(problem.family.link.forward(ends)) & problem.family.allows(ends)]
        is_at_an_end = (abs(means - ends[:, None]) <= AT_AN_END * abs(problem.target_shift - ends[:, None])).any(axis=0)
        if not weights[~is_at_an_end].any():
            # The levels separate whole classes, which calls for another remedy.
            return np.empty(0, int)
        moves_baseline = (is_at_an_end & fold.baselines[span]).any()
        return span.start + np.flatnonzero(fold.usable[span] & (is_at_an_end | moves_baseline))

    def _effect_units(self, fold: Fold) -> np.ndarray:
        """By position, what turns a scaled coefficient into the effect of a level, or of two SDs of a number."""
        design = self.problem.design
        is_level = np.zeros(design.size, bool)
        is_level[design.level_span] = True
        for position, term in design.terms.unabsorbed():
            is_level[position] = all(factor.level is not None for factor in term)
        return np.where(is_level, 1 / fold.scales, 2 * fold.sizes)

    def _separated_loss(self, fold: Fold) -> float:
        """A mean loss so small that even the lightest row must be on its own side."""
        rows = self.problem.rows
        if not rows.classes:
            return -np.inf
        lightest = 1.0 if rows.fit_weights is None else rows.fit_weights.min()
        return np.log(2) * lightest * min(self.fits.class_weights or [1.0]) / fold.weight

    def _separates_class(self, fold: Fold, objective: FoldObjective, point: Point) -> bool:
        problem, classes = self.problem, self.problem.rows.classes
        if not classes:
            return False
        if point.loss < self._separated_loss(fold):
            return True
        raw = objective.to_raw(point.w)
        return not problem.passes.run(_unseparated_rows, problem.family, fold.split.train, raw, classes).all()

    def on_every_fold(self, cv_terms: list[np.ndarray]) -> list[np.ndarray]:
        """Its coefficients, then each fold's on that fold's own terms."""
        problem, terms = self.problem, [self.listed, *cv_terms]
        solutions = [self.solution]
        if cv_terms and not self.solution.separates_class:
            # A fold that chose other terms may not be separated by these.
            same_terms = all(
                np.isin(self.listed[fold.usable[self.listed]], listed).all()
                for fold, listed in zip(problem.cv_folds, cv_terms, strict=True)
            )
            solutions += self._solve(problem.cv_folds, cv_terms, self.solution.separating[: None if same_terms else 0])
        found = {
            number: solution.objective.coefficients(solution.point.w)
            for number, solution in enumerate(solutions)
            if not solution.separates_class
        }
        if failed := [(number, fold) for number, fold in enumerate(problem.folds) if number not in found]:
            penalised = [
                PenalisedFits(fold, terms[number], self._fallback(fold), np.array([1 / (FALLBACK_C * fold.rows)]))
                for number, fold in failed
            ]
            paths = self.fits.paths(penalised, exact=True)
            found |= {number: path[0] for (number, _), path in zip(failed, paths, strict=True)}
        return [found[number] for number in range(len(terms))]

    def _fallback(self, fold: Fold) -> Penalty:
        """L2 on every term, even one that a factor of 0 keeps in a subset."""
        return self.problem.penalty(fold, 0.0)._replace(l2=np.r_[0, np.ones(self.problem.design.size - 1)])

    def report(self) -> Report:
        problem, (objective, point, prior, separating, separates_class, at_limit) = self.problem, self.solution
        if separates_class:
            if not problem.rows.classes:
                raise not_converged("fit")
            warning = separation_warning(problem, separating)
            return Report(L2_OBJECTIVE, self.listed, params={"penalty": "l2", "C": FALLBACK_C}, warnings=[warning])
        hessian = None
        if not at_limit and not self.fits.class_weights:
            is_known = point.hessian is not None and problem.family.is_canonical and not self.fits.firth
            hessian = point.hessian if is_known else objective.likelihood.hessian(objective, point.w, expected=True)
            hessian = plus_diagonal(hessian, prior)
        deviances = 2 * problem.full_fit.weight * self.fits.plain_loss(objective, point), self.fits.null_deviance()
        report = likelihood_report(problem, objective, point.w, self.listed, deviances, hessian)
        if self.fits.firth:
            return replace(report, objective=f"{report.objective} - log |information| / 2")
        if not len(separating):
            return report
        consequence = "Only the estimates of those terms are shrunk, by a weak prior, and their tests are rough."
        return replace(
            report,
            objective=f"{report.objective} + a normal prior on the separating terms",
            warnings=[separation_warning(problem, separating, consequence), *report.warnings],
        )


@dataclass(frozen=True)
class MaximumLikelihoodFit(FinalFit):
    maximum: MaximumLikelihood

    @property
    def family(self) -> AnyFamily:
        return self.maximum.problem.family

    def report(self) -> Report:
        return self.maximum.report()
