"""Fits on subsets of the features, for the algorithms that search among them. A category moves whole."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import blas

from betahat.solvers.factor import COLLINEAR_IN_CROSS, factor_columns
from betahat.solvers.newton import Fitting, Tolerance, minimise, visit
from betahat.solvers.penalty import Penalty
from betahat.training.design.design import Design
from betahat.training.design.features import Feature, margins_of
from betahat.training.linear.candidates import Path
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.likelihood_fits import LikelihoodFits
from betahat.training.linear.scoring import Trial, score
from betahat.training.linear.selection import Rule

# Features by their index, in the order they entered.
Subset = tuple[int, ...]

FITS_A_PASS = 64
# A fit with a larger scaled coefficient is separated: far out along a ray, and no place to start others from.
LARGEST_START = 50


class SubsetFits(NamedTuple):
    """The deviance of each of some subsets, and its independent coefficients but the intercepts."""

    deviance: np.ndarray
    df: np.ndarray


def toggled(current: Subset, feature: int) -> Subset:
    return tuple(f for f in current if f != feature) if feature in current else (*current, feature)


def _is_flag(feature: Feature, design: Design) -> bool:
    return all(design.variables[category].kind == "boolean" for category in feature.every_level)


class SubsetFitter:
    """The features that one fold can use, each as an array of indices into `squares.terms`."""

    def __init__(self, squares: LeastSquaresProblem) -> None:
        self.squares, self.problem, self.fold = squares, squares.problem, squares.fold
        design = self.problem.design
        index_of = {position: index for index, position in enumerate(squares.terms.tolist())}
        members = [
            [index_of[position] for group in feature.groups for position in design.spans[group] if position in index_of]
            for feature in design.features
        ]
        usable = [feature for feature, terms in zip(design.features, members, strict=True) if terms]
        self.features = [np.array(terms) for terms in members if terms]
        self.names = [feature.name for feature in usable]
        self.margins = margins_of(usable)
        factors = self.problem.rules.penalty_factors[squares.terms]
        self.forced = self.with_margins([f for f, terms in enumerate(self.features) if not factors[terms].all()])
        # With no intercept, the first category of a subset takes its place. The others lose their first level.
        stand_ins = [f for f, feature in enumerate(usable) if feature.every_level and len(feature.parts) == 1]
        self.intercept_stand_ins = sorted(stand_ins, key=lambda f: _is_flag(usable[f], design))

    def with_margins(self, features: Sequence[int]) -> Subset:
        return tuple(sorted({*features, *(margin for feature in features for margin in self.margins[feature])}))

    def terms_of(self, subset: Sequence[int]) -> np.ndarray:
        with_baseline = [feature for feature in self.intercept_stand_ins if feature in subset][1:]
        terms = (
            self.features[feature][1:] if feature in with_baseline else self.features[feature] for feature in subset
        )
        return np.sort(np.concatenate([np.empty(0, int), *terms]))

    def fit(self, subset: Subset) -> SubsetFits:
        raise NotImplementedError

    def moves(self, current: Subset, features: list[int]) -> SubsetFits:
        """The fits after adding, or else dropping, each of the features alone."""
        raise NotImplementedError

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        """Close enough to rank the subsets: shape (subsets, outputs, positions)."""
        raise NotImplementedError

    def path(self, subsets: Sequence[Subset]) -> Path:
        raise NotImplementedError

    def criterion(self, fits: SubsetFits, by: str) -> np.ndarray:
        return self.problem.information_criterion(self.fold, fits.deviance, fits.df, by)

    def p_values(self, smaller: SubsetFits, larger: SubsetFits) -> np.ndarray:
        """F tests where the dispersion is estimated, else likelihood-ratio tests."""
        added = larger.df - smaller.df
        floor = self.problem.totals(self.fold).negligible_deviance
        gain = np.maximum(np.maximum(smaller.deviance, floor) - np.maximum(larger.deviance, floor), 0)
        if not self.problem.family.estimates_dispersion:
            return np.where(added > 0, special.chdtrc(added, gain), 1.0)
        left = self.fold.rows - self.fold.intercepts - larger.df
        f = gain / np.maximum(larger.deviance, floor) * left / np.maximum(added, 1)
        return np.nan_to_num(special.fdtrc(added, left, f), nan=1.0)

    def holdout_scores(self, subsets: Sequence[Subset], rule: Rule) -> np.ndarray:
        """Lower is better."""
        scores, holdout = [], (self.problem.partition.holdout_segment,)
        batch = max(16, (1 << 20) // self.problem.design.size)
        for start in range(0, len(subsets), batch):
            raw = self.fold.to_raw(self.coefficients(subsets[start : start + batch]))
            scores += score(self.problem, [Trial(raw, holdout)], rule.metric)
        return np.nan_to_num(rule.sign * np.concatenate(scores))


class SquaresFitter(SubsetFitter):
    """Least squares, for which a move's RSS follows from the present fit with no refit."""

    def __init__(self, squares: LeastSquaresProblem) -> None:
        super().__init__(squares)
        self._widths = np.array([len(terms) for terms in self.features], int)
        self._firsts = np.array([terms[0] for terms in self.features], int)
        # What is left of every column, and of the target, after the features in `_swept`.
        self._swept: Subset = ()
        self._rest, self._rank = squares.root.copy(), 0

    def _sweep(self, subset: Subset) -> None:
        if subset[: len(self._swept)] != self._swept:
            self._swept, self._rest, self._rank = (), self.squares.root.copy(), 0
        for feature in subset[len(self._swept) :]:
            terms = self.features[feature]
            terms = terms[factor_columns(self._rest[np.r_[terms, -1]], self.squares.negligible[terms]).kept]
            directions = np.linalg.qr(self._rest[terms].T)[0]
            shares = self._rest @ directions
            self._rest = blas.dgemm(-1.0, directions, shares.T, 1.0, self._rest.T, overwrite_c=True).T
            self._rank += len(terms)
        self._swept = subset

    def fit(self, subset: Subset) -> SubsetFits:
        factored = self.squares.factor_of(self.terms_of(subset))
        return SubsetFits(np.array([factored.rss]), np.array([len(factored.kept)]))

    def moves(self, current: Subset, features: list[int]) -> SubsetFits:
        return self._drops(current, features) if features[0] in current else self._adds(current, features)

    def _adds(self, current: Subset, features: list[int]) -> SubsetFits:
        self._sweep(current)
        rest, target, negligible = self._rest, self._rest[-1], self.squares.negligible
        firsts = self._firsts[features]
        lengths = np.vecdot(rest, rest)[firsts]
        is_new = lengths > negligible[firsts] ** 2
        rss = target @ target - (rest @ target)[firsts] ** 2 / np.where(is_new, lengths, np.inf)
        df = np.where(is_new, self._rank + 1, self._rank)
        for place in np.flatnonzero(self._widths[features] > 1):
            terms = self.features[features[place]]
            factored = factor_columns(rest[np.r_[terms, -1]], negligible[terms])
            rss[place], df[place] = factored.rss, self._rank + len(factored.kept)
        return SubsetFits(rss, df)

    def _drops(self, current: Subset, features: list[int]) -> SubsetFits:
        terms = self.terms_of(current)
        factored = self.squares.factor_of(terms)
        if len(factored.kept) < len(terms) or len(self.intercept_stand_ins) > 1:
            # Dropping a feature may let an aliased term in, which only a refit shows.
            refits = [self.fit(toggled(current, feature)) for feature in features]
            return SubsetFits(*map(np.concatenate, zip(*refits, strict=True)))
        # Dropping coefficients b, whose block of the inverse Gram matrix is V, adds b' V^-1 b to the RSS.
        inverse, slopes = factored.inverse(), factored.solution()
        places = np.searchsorted(terms, self._firsts[features])
        costs = slopes[places] ** 2 / np.vecdot(inverse, inverse)[places]
        for place in np.flatnonzero(self._widths[features] > 1):
            block = np.searchsorted(terms, self.features[features[place]])
            costs[place] = slopes[block] @ np.linalg.solve(inverse[block] @ inverse[block].T, slopes[block])
        return SubsetFits(factored.rss + costs, len(terms) - self._widths[features])

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        """Subsets with the same number of terms are solved in one batch."""
        squares = self.squares
        by_count: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, subset in enumerate(subsets):
            if terms := self.terms_of(subset).tolist():
                by_count[len(terms)].append((row, terms))
        slopes = np.zeros((len(subsets), len(squares.terms)))
        for count, members in by_count.items():
            batch = max(1, (1 << 21) // count**2)
            for start in range(0, len(members), batch):
                rows, chosen = map(np.array, zip(*members[start : start + batch], strict=True))
                used, places = np.unique(chosen, return_inverse=True)
                grams = squares.gram_of(used)[places[:, :, None], places[:, None, :]]
                grams *= 1 + COLLINEAR_IN_CROSS * np.eye(count)
                slopes[rows[:, None], chosen] = np.linalg.solve(grams, squares.xy[chosen][..., None])[..., 0]
        return squares.coefficients(slopes)

    def path(self, subsets: Sequence[Subset]) -> Path:
        slopes, df = np.zeros((len(subsets), len(self.squares.terms))), np.zeros(len(subsets), int)
        for row, subset in enumerate(subsets):
            terms = self.terms_of(subset)
            factored = self.squares.factor_of(terms)
            slopes[row, terms[factored.kept]], df[row] = factored.solution(), len(factored.kept)
        return Path(self.squares.coefficients(slopes), df)


class _Solved(NamedTuple):
    coefficients: np.ndarray
    deviance: float
    df: int


class LikelihoodFitter(SubsetFitter):
    """Any other family, for which each move is refitted."""

    def __init__(self, squares: LeastSquaresProblem, fits: LikelihoodFits) -> None:
        super().__init__(squares)
        self.fits = fits
        every = np.arange(len(squares.terms))
        self._full_rank = not self.problem.wide and len(squares.independent(every)) == len(every)
        self._whole = fits.objective(self.fold, squares.terms)
        self._near = np.zeros(self._whole.free.shape)
        self._solved: dict[frozenset[int], _Solved] = {}

    def _solve(self, subsets: Sequence[Subset]) -> list[_Solved]:
        """All start from one nearby fit, and share its Hessian."""
        whole = self._whole
        new = [subset for subset in subsets if frozenset(subset) not in self._solved]
        hessian = whole.hessian(self._near[whole.free]) if new else np.empty(0)

        def fit(subset: Subset) -> Fitting[None]:
            terms = self.terms_of(subset)
            terms = terms if self._full_rank else self.squares.independent(terms)
            objective = self.fits.objective(self.fold, self.squares.terms[terms])
            inside = np.flatnonzero(objective.free[whole.free])
            start = yield from visit(objective, self._near[objective.free], hessian[inside][:, inside])
            point = yield from minimise(objective, start, Penalty.none(len(inside)), Tolerance(1e-6))
            deviance, df = 2 * self.fold.weight * point.loss, len(terms) * self.problem.family.free_outputs
            self._solved[frozenset(subset)] = _Solved(objective.coefficients(point.w), deviance, df)

        for start in range(0, len(new), FITS_A_PASS):
            self.fits.likelihood.run([fit(subset) for subset in new[start : start + FITS_A_PASS]])
        return [self._solved[frozenset(subset)] for subset in subsets]

    def _fits(self, subsets: Sequence[Subset]) -> SubsetFits:
        _, deviance, df = zip(*self._solve(subsets), strict=True)
        return SubsetFits(np.array(deviance), np.array(df))

    def fit(self, subset: Subset) -> SubsetFits:
        [solved] = self._solve([subset])
        if abs(solved.coefficients).max() < LARGEST_START:
            self._near = solved.coefficients
        return self._fits([subset])

    def moves(self, current: Subset, features: list[int]) -> SubsetFits:
        return self._fits([toggled(current, feature) for feature in features])

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        return np.array([solved.coefficients for solved in self._solve(subsets)])

    def path(self, subsets: Sequence[Subset]) -> Path:
        return Path(self.coefficients(subsets), self._fits(subsets).df)
