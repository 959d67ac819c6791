"""Fits on subsets of the features, for the algorithms that search among them. A category moves whole."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import blas

from betahat.models.terms import Factor, TermGroup, name_of
from betahat.models.variables import MISSING
from betahat.solvers.factor import factor_columns
from betahat.solvers.newton import Fitting, Penalty, Point, Tolerance, minimise, together, visit
from betahat.training.linear.candidates import Path
from betahat.training.linear.least_squares import COLLINEAR_IN_CROSS, LeastSquaresProblem
from betahat.training.linear.likelihood import Objective
from betahat.training.linear.likelihood_fits import LogisticFits
from betahat.training.linear.scoring import Trial, deviance_of_squares, information_criterion, score
from betahat.training.linear.selection import Rule

# Features by their index, in the order they entered.
Subset = tuple[int, ...]

FITS_A_PASS = 64


class Fits(NamedTuple):
    """Minus twice the log-likelihood, and the independent coefficients but intercepts, of some subsets."""

    deviance: np.ndarray
    df: np.ndarray


def toggled(current: Subset, feature: int) -> Subset:
    return tuple(f for f in current if f != feature) if feature in current else (*current, feature)


class Fitter:
    """One fold's features, each a group of its system's terms. A number's gap indicator goes with it."""

    probabilities = False

    def __init__(self, system: LeastSquaresProblem) -> None:
        self.system, self.problem, self.fold = system, system.problem, system.fold
        design = self.problem.design
        place = np.where(self.fold.usable, np.cumsum(self.fold.usable) - 1 - self.fold.intercept, -1).tolist()
        groups: dict[TermGroup, list[int]] = defaultdict(list)
        for group in design.families:
            owner = (Factor(group[0].input),) if group[0].level == MISSING else group
            groups[owner] += [place[position] for position in design.spans[group] if place[position] >= 0]
        self.families = [group for group, terms in groups.items() if terms]
        self.features = [np.array(groups[group]) for group in self.families]

    def name(self, feature: int) -> str:
        return name_of(self.families[feature], self.problem.design.inputs)

    def terms_of(self, subset: Sequence[int]) -> np.ndarray:
        return np.sort(np.concatenate([np.empty(0, int), *(self.features[feature] for feature in subset)]))

    def fit(self, subset: Subset) -> Fits:
        raise NotImplementedError

    def moves(self, current: Subset, features: list[int]) -> Fits:
        """The fits after adding, or else dropping, each of the features alone."""
        raise NotImplementedError

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        """Close enough to rank the subsets: candidates by outputs by positions."""
        raise NotImplementedError

    def path(self, subsets: Sequence[Subset]) -> Path:
        raise NotImplementedError

    def p_values(self, smaller: Fits, larger: Fits) -> np.ndarray:
        raise NotImplementedError

    def criterion(self, fits: Fits, by: str) -> np.ndarray:
        return information_criterion(self.problem, self.fold, *fits, by, self.probabilities)

    def holdout_scores(self, subsets: Sequence[Subset], rule: Rule) -> np.ndarray:
        """Lower is better."""
        scores = []
        batch = max(16, (1 << 20) // self.problem.design.size)
        for start in range(0, len(subsets), batch):
            raw = self.fold.to_raw(self.coefficients(subsets[start : start + batch]))
            scores += score(
                self.problem, [Trial(raw, (self.problem.partition.holdout,))], rule.metric, self.probabilities
            )
        return np.nan_to_num(rule.sign * np.concatenate(scores))


class SquaresFitter(Fitter):
    def __init__(self, system: LeastSquaresProblem) -> None:
        super().__init__(system)
        self._widths = np.array([len(terms) for terms in self.features], int)
        self._firsts = np.array([terms[0] for terms in self.features], int)
        # What is left of every column, and of the target, after the features in `_swept`.
        self._swept: Subset = ()
        self._rest, self._rank = system.root.copy(), 0

    def _sweep(self, subset: Subset) -> None:
        if subset[: len(self._swept)] != self._swept:
            self._swept, self._rest, self._rank = (), self.system.root.copy(), 0
        for feature in subset[len(self._swept) :]:
            terms = self.features[feature]
            terms = terms[factor_columns(self._rest[np.r_[terms, -1]], self.system.negligible[terms]).kept]
            directions = np.linalg.qr(self._rest[terms].T)[0]
            shares = self._rest @ directions
            self._rest = blas.dgemm(-1.0, directions, shares.T, 1.0, self._rest.T, overwrite_c=True).T
            self._rank += len(terms)
        self._swept = subset

    def _fits(self, rss: np.ndarray, df: np.ndarray) -> Fits:
        return Fits(deviance_of_squares(self.fold, rss), df)

    def fit(self, subset: Subset) -> Fits:
        factored = self.system.factor_of(self.terms_of(subset))
        return self._fits(np.array([factored.rss]), np.array([len(factored.kept)]))

    def moves(self, current: Subset, features: list[int]) -> Fits:
        return self._drops(current, features) if features[0] in current else self._adds(current, features)

    def _adds(self, current: Subset, features: list[int]) -> Fits:
        self._sweep(current)
        rest, target, negligible = self._rest, self._rest[-1], self.system.negligible
        firsts = self._firsts[features]
        squares = np.vecdot(rest, rest)[firsts]
        new = squares > negligible[firsts] ** 2
        rss = target @ target - (rest @ target)[firsts] ** 2 / np.where(new, squares, np.inf)
        df = self._rank + new
        for place in np.flatnonzero(self._widths[features] > 1):
            terms = self.features[features[place]]
            factored = factor_columns(rest[np.r_[terms, -1]], negligible[terms])
            rss[place], df[place] = factored.rss, self._rank + len(factored.kept)
        return self._fits(rss, df)

    def _drops(self, current: Subset, features: list[int]) -> Fits:
        terms = self.terms_of(current)
        factored = self.system.factor_of(terms)
        if len(factored.kept) < len(terms):
            # Dropping a feature may let an aliased term in, which only a refit shows.
            refits = [self.fit(toggled(current, feature)) for feature in features]
            return Fits(*map(np.concatenate, zip(*refits, strict=True)))
        inverse, weights = factored.inverse(), factored.solution()
        places = np.searchsorted(terms, self._firsts[features])
        costs = weights[places] ** 2 / np.vecdot(inverse, inverse)[places]
        for place in np.flatnonzero(self._widths[features] > 1):
            own = np.searchsorted(terms, self.features[features[place]])
            costs[place] = weights[own] @ np.linalg.solve(inverse[own] @ inverse[own].T, weights[own])
        return self._fits(factored.rss + costs, len(terms) - self._widths[features])

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        system = self.system
        lists = [self.features[feature].tolist() for feature in range(len(self.features))]
        by_count: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, subset in enumerate(subsets):
            terms = [term for feature in subset for term in lists[feature]]
            by_count[len(terms)].append((row, terms))
        weights = np.zeros((len(subsets), len(system.terms)))
        for count, members in by_count.items():
            batch = max(1, (1 << 21) // max(count, 1) ** 2)
            for start in range(0, len(members) if count else 0, batch):
                rows, chosen = map(np.array, zip(*members[start : start + batch], strict=True))
                used, places = np.unique(chosen, return_inverse=True)
                grams = system.gram_of(used)[places[:, :, None], places[:, None, :]]
                grams *= 1 + COLLINEAR_IN_CROSS * np.eye(count)
                weights[rows[:, None], chosen] = np.linalg.solve(grams, system.xy[chosen][..., None])[..., 0]
        return system.coefficients(weights)

    def path(self, subsets: Sequence[Subset]) -> Path:
        weights, df = np.zeros((len(subsets), len(self.system.terms))), np.zeros(len(subsets), int)
        for row, subset in enumerate(subsets):
            terms = self.terms_of(subset)
            factored = self.system.factor_of(terms)
            weights[row, terms[factored.kept]], df[row] = factored.solution(), len(factored.kept)
        return Path(self.system.coefficients(weights), df)

    def p_values(self, smaller: Fits, larger: Fits) -> np.ndarray:
        """F tests."""
        added, left = larger.df - smaller.df, self.fold.rows - self.fold.intercept - larger.df
        growth = np.expm1(np.maximum(smaller.deviance - larger.deviance, 0) / self.fold.rows)
        return np.nan_to_num(special.fdtrc(added, left, growth * left / np.maximum(added, 1)), nan=1.0)


class LikelihoodFitter(Fitter):
    probabilities = True

    def __init__(self, system: LeastSquaresProblem, fits: LogisticFits) -> None:
        super().__init__(system)
        self.fits = fits
        every = np.arange(len(system.terms))
        self._full_rank = not self.problem.wide and len(system.independent(every)) == len(every)
        self._whole = fits.objective(self.fold, system.terms, penalised=False)
        self._near = np.zeros(self._whole.free.shape)
        self._solved: dict[frozenset[int], tuple[np.ndarray, float, int]] = {}

    def _solve(self, subsets: Sequence[Subset]) -> list[tuple[np.ndarray, float, int]]:
        """Coefficients, deviance and df. All start from one nearby fit, and share its Hessian."""
        likelihood, whole = self.fits.likelihood, self._whole
        new = [subset for subset in subsets if frozenset(subset) not in self._solved]
        hessian = likelihood.hessian(whole, self._near[whole.free]) if new else np.empty(0)

        def fit(subset: Subset) -> Fitting[None]:
            terms = self.terms_of(subset)
            terms = terms if self._full_rank else self.system.independent(terms)
            objective: Objective = self.fits.objective(self.fold, self.system.terms[terms], penalised=False)
            inside = np.flatnonzero(objective.free[whole.free])
            point: Point = yield from visit(objective, self._near[objective.free], hessian[inside][:, inside])
            point = yield from minimise(likelihood, objective, point, Penalty(), Tolerance(1e-6))
            df = len(terms) * (self.problem.sample.classes - 1)
            self._solved[frozenset(subset)] = objective.spread(point.w), 2 * self.fold.weight * point.loss, df

        for start in range(0, len(new), FITS_A_PASS):
            together(likelihood, [fit(subset) for subset in new[start : start + FITS_A_PASS]])
        return [self._solved[frozenset(subset)] for subset in subsets]

    def _fits(self, subsets: Sequence[Subset]) -> Fits:
        _, deviance, df = zip(*self._solve(subsets), strict=True)
        return Fits(np.array(deviance), np.array(df))

    def fit(self, subset: Subset) -> Fits:
        coefficients = self._solve([subset])[0][0]
        # A separated fit is far out along a ray, and no place to start from.
        if abs(coefficients).max() < 50:
            self._near = coefficients
        return self._fits([subset])

    def moves(self, current: Subset, features: list[int]) -> Fits:
        return self._fits([toggled(current, feature) for feature in features])

    def coefficients(self, subsets: Sequence[Subset]) -> np.ndarray:
        return np.array([coefficients for coefficients, _, _ in self._solve(subsets)])

    def path(self, subsets: Sequence[Subset]) -> Path:
        return Path(self.coefficients(subsets), self._fits(subsets).df)

    def p_values(self, smaller: Fits, larger: Fits) -> np.ndarray:
        """Likelihood-ratio tests."""
        added = larger.df - smaller.df
        return np.where(added > 0, special.chdtrc(added, np.maximum(smaller.deviance - larger.deviance, 0)), 1.0)
