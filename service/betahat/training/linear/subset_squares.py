"""Subsets of the features by least squares, for which a move's RSS follows from the present fit with no refit."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from betahat.solvers.factor import COLLINEAR_IN_CROSS, Factored, factor_columns, solve_upper, triangle
from betahat.training.linear.candidates import Path
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.subsets import Subset, SubsetFits, SubsetFitter


class Solution(NamedTuple):
    """A subset's independent terms, and their slopes."""

    terms: np.ndarray
    slopes: np.ndarray


def _factor_expecting(columns: np.ndarray, negligible: np.ndarray, aliased: np.ndarray) -> Factored:
    """What `factor_columns` gives. If the mask `aliased` proves right, that takes one QR and no loop over columns."""
    kept, left_out = np.flatnonzero(~aliased), np.flatnonzero(aliased)
    if len(left_out) and len(kept) < columns.shape[1]:
        order = np.concatenate([kept, left_out, [len(aliased)]])
        upper = triangle(columns[order].T)
        # What remains of a column after the kept ones before it lies in the later rows.
        is_later = np.arange(len(upper))[:, None] >= np.searchsorted(kept, left_out)
        remainders = np.linalg.norm(upper[:, len(kept) : -1] * is_later, axis=0)
        if (abs(upper.diagonal()[: len(kept)]) > negligible[kept]).all() and (remainders <= negligible[left_out]).all():
            upper[:, len(kept) : -1] *= ~is_later
            residuals = upper[len(kept) :, -1]
            return Factored(upper[: len(kept), np.argsort(order)], kept, float(residuals @ residuals))
    return factor_columns(columns, negligible)


class SquaresFitter(SubsetFitter):
    def __init__(self, squares: LeastSquaresProblem) -> None:
        super().__init__(squares)
        self._firsts = np.array([terms[0] for terms in self.features], int)
        # The feature of each term. Features lie in the order of their terms.
        self._owners = np.arange(len(self.features)).repeat(self.widths)
        # What is left of every column, and of the target, after the features in `_swept`.
        self._swept: Subset = ()
        self._rest, self._rank = squares.root.copy(), 0
        # A step changes little, so a term that was aliased when it was last factored probably still is.
        self._was_aliased = np.zeros(len(squares.terms), bool)
        self._latest: tuple[np.ndarray, Factored] | None = None
        self._solutions: dict[Subset, Solution] = {}

    def _factor(self, terms: np.ndarray) -> Factored:
        if self._latest is None or not np.array_equal(terms, self._latest[0]):
            columns = self.squares.root[np.append(terms, -1)]
            factored = _factor_expecting(columns, self.squares.negligible[terms], self._was_aliased[terms])
            self._was_aliased[terms] = True
            self._was_aliased[terms[factored.kept]] = False
            self._latest = terms, factored
        return self._latest[1]

    def _solve(self, subset: Subset) -> Factored:
        terms = self.terms_of(subset)
        factored = self._factor(terms)
        self._solutions[subset] = Solution(terms[factored.kept], factored.solution())
        return factored

    def _sweep_out(self, terms: np.ndarray) -> None:
        directions = np.linalg.qr(self._rest[terms].T)[0]
        shares = self._rest @ directions
        self._rest = blas.dgemm(-1.0, directions, shares.T, 1.0, self._rest.T, overwrite_c=True).T
        self._rank += len(terms)

    def _sweep(self, subset: Subset) -> None:
        if subset == self._swept:
            return
        if subset[:-1] == self._swept:
            terms = self.features[subset[-1]]
            factored = factor_columns(self._rest[np.append(terms, -1)], self.squares.negligible[terms])
        else:
            terms, self._rest, self._rank = self.terms_of(subset), self.squares.root.copy(), 0
            factored = self._factor(terms)
        self._sweep_out(terms[factored.kept])
        self._swept = subset

    def fit(self, subset: Subset) -> SubsetFits:
        factored = self._solve(subset)
        return SubsetFits(np.array([factored.rss]), np.array([len(factored.kept)]))

    def moves(self, current: Subset, features: np.ndarray) -> SubsetFits:
        return self._drops(current, features) if features[0] in current else self._adds(current, features)

    def _adds(self, current: Subset, features: np.ndarray) -> SubsetFits:
        self._sweep(current)
        rest, target, negligible = self._rest, self._rest[-1], self.squares.negligible
        lengths = np.vecdot(rest, rest)
        is_new, firsts = lengths[:-1] > negligible**2, self._firsts[features]
        rss = target @ target - (rest @ target)[firsts] ** 2 / np.where(is_new[firsts], lengths[firsts], np.inf)
        df = self._rank + is_new[firsts]
        for place in np.flatnonzero(self.widths[features] > 1).tolist():
            terms = self.features[features[place]]
            rss[place], gained = _rss_and_rank(rest, terms[is_new[terms]], negligible)
            df[place] = self._rank + gained
        return SubsetFits(rss, df)

    def _drops(self, current: Subset, features: np.ndarray) -> SubsetFits:
        """Dropping coefficients b, whose block of the inverse Gram matrix is V, adds b' V^-1 b to the RSS."""
        terms = self.every_term_of(current)
        factored = self._factor(terms)
        inverse, owners = factored.inverse(), self._owners[terms[factored.kept]]
        slopes, variances = factored.solution(), np.vecdot(inverse, inverse)
        multipliers = slopes / variances
        if len(joint := np.flatnonzero(self.widths[owners] > 1)):
            own_blocks = inverse[joint] @ inverse[joint].T * (owners[joint, None] == owners[joint])
            multipliers[joint] = np.linalg.solve(own_blocks, slopes[joint])
        rss = factored.rss + np.bincount(owners, slopes * multipliers, len(self.features))
        df = len(owners) - np.bincount(owners, minlength=len(self.features))

        # An aliased term comes back when a feature that it leans on leaves, and makes up for some of the loss.
        left_out = np.delete(np.arange(len(terms)), factored.kept)
        aliased, negligible = terms[left_out], self.squares.negligible
        leanings = solve_upper(factored.upper[:, factored.kept], factored.upper[:, left_out])
        leans = abs(leanings) > 0.01 * np.sqrt(variances)[:, None] * negligible[aliased]
        leans &= owners[:, None] != self._owners[aliased]
        for feature in np.unique(owners[leans.any(axis=1)]).tolist():
            own, others = owners == feature, self._owners[aliased] != feature
            # The aliased terms and the target, within the directions that the feature alone supplied.
            coefficients = np.column_stack([leanings[own][:, others], slopes[own]])
            freed = solve_upper(triangle(inverse[own].T), coefficients, transposed=True)
            regained = factor_columns(freed.T, negligible[aliased[others]])
            rss[feature], df[feature] = factored.rss + regained.rss, df[feature] + len(regained.kept)
        return SubsetFits(rss[features], df[features])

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
            if subset not in self._solutions:
                self._solve(subset)
            solution = self._solutions[subset]
            slopes[row, solution.terms], df[row] = solution.slopes, len(solution.terms)
        return Path(self.squares.coefficients(slopes), df)


def _rss_and_rank(columns: np.ndarray, terms: np.ndarray, negligible: np.ndarray) -> tuple[float, int]:
    """Of the fit of the last of the `columns` on those at `terms`."""
    chosen, count = columns[[*terms.tolist(), -1]], len(terms)
    if count < columns.shape[1]:
        diagonal = abs(lapack.dgeqrf(chosen.T)[0].diagonal())
        if (diagonal[:count] > negligible[terms]).all():
            return diagonal[count] ** 2, count
    factored = factor_columns(chosen, negligible[terms])
    return factored.rss, len(factored.kept)
