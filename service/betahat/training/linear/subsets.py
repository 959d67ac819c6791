"""Fits on subsets of the features, for the algorithms that search among them. A category moves whole."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.training.design.design import Design
from betahat.training.design.features import Feature, margins_of
from betahat.training.linear.candidates import Path
from betahat.training.linear.least_squares import LeastSquaresProblem
from betahat.training.linear.scoring import Trial, score
from betahat.training.linear.selection import Rule

# Features by their index, in the order they entered.
Subset = tuple[int, ...]


class SubsetFits(NamedTuple):
    """The deviance of each of some subsets, and its independent coefficients but the intercepts."""

    deviance: np.ndarray
    df: np.ndarray


# Scores that moves are ranked by. Lower is better, and less deviance or fewer coefficients never score worse.
Ranking = Callable[[SubsetFits], np.ndarray]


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
        self.widths = np.array([len(terms) for terms in self.features], int)
        self.names = [feature.name for feature in usable]
        self.margins = margins_of(usable)
        factors = self.problem.rules.penalty_factors[squares.terms]
        self.forced = self.with_margins([f for f, terms in enumerate(self.features) if not factors[terms].all()])
        # With no intercept, the first category of a subset takes its place. The others lose their first level.
        stand_ins = [f for f, feature in enumerate(usable) if feature.every_level and len(feature.parts) == 1]
        self.intercept_stand_ins = sorted(stand_ins, key=lambda f: _is_flag(usable[f], design))

    def with_margins(self, features: Sequence[int]) -> Subset:
        return tuple(sorted({*features, *(margin for feature in features for margin in self.margins[feature])}))

    def every_term_of(self, subset: Sequence[int]) -> np.ndarray:
        """With every level of each category that may stand in for the intercept. They span what `terms_of` do."""
        return np.sort(np.concatenate([np.empty(0, int), *(self.features[feature] for feature in subset)]))

    def terms_of(self, subset: Sequence[int]) -> np.ndarray:
        with_baseline = [feature for feature in self.intercept_stand_ins if feature in subset][1:]
        terms = self.every_term_of(subset)
        return np.setdiff1d(terms, [self.features[f][0] for f in with_baseline]) if with_baseline else terms

    def fit(self, subset: Subset) -> SubsetFits:
        raise NotImplementedError

    def moves(self, current: Subset, features: np.ndarray) -> SubsetFits:
        """The fits after adding, or else dropping, each of the features alone."""
        raise NotImplementedError

    def contenders(
        self, current: Subset, features: np.ndarray, ranking: Ranking, bar: float
    ) -> tuple[np.ndarray, SubsetFits]:
        """Some of the features, in order, with their `moves`. Any left out ranks behind one of them or the `bar`."""
        return features, self.moves(current, features)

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
