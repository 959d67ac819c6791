"""Subsets of the features under any family but least squares, each fitted by passes over the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from betahat.solvers.newton import Fitting, Tolerance, minimise, visit
from betahat.solvers.penalty import Penalty
from betahat.training.linear.candidates import Path
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.subsets import Subset, SubsetFits, SubsetFitter, toggled

FITS_A_PASS = 64
# A fit with a larger scaled coefficient is separated: far out along a ray, and no place to start others from.
LARGEST_START = 50


class Solved(NamedTuple):
    coefficients: np.ndarray
    deviance: float
    df: int


def _entangled_terms(squares: LeastSquaresProblem) -> np.ndarray:
    """A mask of the terms that the others all but explain. No other is aliased, or aliases one, in any subset."""
    if squares.problem.wide:
        return np.ones(len(squares.terms), bool)
    values, vectors = np.linalg.eigh(squares.gram / np.outer(squares.lengths, squares.lengths))
    variance_inflation = vectors**2 @ (1 / np.maximum(values, 1e-16))
    return variance_inflation > 1e4


class LikelihoodFitter(SubsetFitter):
    """Refits every move."""

    def __init__(self, squares: LeastSquaresProblem, fits: LikelihoodFits) -> None:
        super().__init__(squares)
        self.fits = fits
        self._entangled = _entangled_terms(squares)
        self._aliased: dict[bytes, np.ndarray] = {}
        self._near = np.zeros((self.problem.family.outputs, self.problem.design.size))
        if self.fold.intercept:
            self._near[:, 0] = self.problem.rows.start(self.problem.target_mean(self.fold))
        self._solved: dict[frozenset[int], Solved] = {}

    def _independent_terms(self, subset: Subset) -> np.ndarray:
        terms = self.terms_of(subset)
        entangled = terms[self._entangled[terms]]
        if (key := entangled.tobytes()) not in self._aliased:
            self._aliased[key] = np.setdiff1d(entangled, self.squares.independent(entangled))
        aliased = self._aliased[key]
        return np.delete(terms, np.searchsorted(terms, aliased)) if len(aliased) else terms

    def _solve(self, subsets: Sequence[Subset]) -> list[Solved]:
        if new := [subset for subset in subsets if frozenset(subset) not in self._solved]:
            self._refit(new)
        return [self._solved[frozenset(subset)] for subset in subsets]

    def _refit(self, subsets: list[Subset]) -> None:
        """All start from one nearby fit, and share its Hessian."""
        used = self.squares.terms[self.every_term_of(list(set().union(*subsets)))]
        whole = self.fits.objective(self.fold, np.union1d(used, np.flatnonzero(self._near[:, 1:].any(axis=0)) + 1))
        # The fit with no terms mostly starts at its optimum, and then needs none.
        hessian = whole.hessian(self._near[whole.free]) if len(used) else None

        def fit(subset: Subset) -> Fitting[None]:
            terms = self._independent_terms(subset)
            objective = self.fits.objective(self.fold, self.squares.terms[terms])
            inside = np.flatnonzero(objective.free[whole.free])
            shared = None if hessian is None else hessian[inside][:, inside]
            start = yield from visit(objective, self._near[objective.free], shared)
            point = yield from minimise(objective, start, Penalty.none(len(inside)), Tolerance(1e-6))
            deviance, df = 2 * self.fold.weight * point.loss, len(terms) * self.problem.family.free_outputs
            self._solved[frozenset(subset)] = Solved(objective.coefficients(point.w), deviance, df)

        for start in range(0, len(subsets), FITS_A_PASS):
            self.fits.likelihood.run([fit(subset) for subset in subsets[start : start + FITS_A_PASS]])

    def _fits(self, subsets: Sequence[Subset]) -> SubsetFits:
        solved = self._solve(subsets)
        return SubsetFits(np.array([fit.deviance for fit in solved]), np.array([fit.df for fit in solved], int))

    def fit(self, subset: Subset) -> SubsetFits:
        [solved] = self._solve([subset])
        if abs(solved.coefficients).max() < LARGEST_START:
            self._near = solved.coefficients
        return self._fits([subset])

    def moves(self, current: Subset, features: np.ndarray) -> SubsetFits:
        return self._fits([toggled(current, feature) for feature in features.tolist()])

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        return np.array([solved.coefficients for solved in self._solve(subsets)])

    def path(self, subsets: Sequence[Subset]) -> Path:
        return Path(self.coefficients(subsets), self._fits(subsets).df)
