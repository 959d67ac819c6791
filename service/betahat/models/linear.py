"""A linear model compiled for scoring: a slope for each plain number, and a table for each other group of terms.

Sums run in one fixed order, without BLAS, so that a row's prediction is the same to the last bit in any batch.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.models.fitted import Coefficients, FittedModel
from betahat.models.terms import Factor, Term, TermEvaluator, TermGroup, categories_of, group_of, with_averages
from betahat.models.variables import MISSING, Values, VariableLayout


class GroupTable(NamedTuple):
    """A group of terms adds the product of its numbers times an entry of `table`.

    The table has an axis for the outputs, then one for each of the `categories`, which their codes index.
    """

    group: TermGroup
    categories: list[int]
    table: np.ndarray
    # The training mean of what it adds to each output.
    mean: np.ndarray


class _Root(NamedTuple):
    """The root of the inverse information, with its columns for any absorbed levels as a table by their codes."""

    places: np.ndarray | slice
    terms: list[Term]
    # Shape (sources of error, 1 + terms).
    of_terms: np.ndarray
    by_code: np.ndarray | None = None


class LinearPredictor:
    def __init__(self, model: FittedModel, coefficients: Coefficients, layout: VariableLayout) -> None:
        self.layout = layout
        self.shares = model.profile.shares
        self.fills = model.profile.means[layout.numbers]
        self.terms = model.spec.terms
        self.coefficients = coefficients
        self.intercepts = coefficients.intercepts
        self.uncertainty = coefficients.uncertainty
        self.centres = coefficients.centres
        # Shape (outputs, numeric variables).
        self.number_slopes = np.zeros((len(self.intercepts), len(layout.numbers)))
        members: dict[TermGroup, list[int]] = defaultdict(list)
        of_category: dict[int, list[int]] = {}
        for place, term in enumerate(self.terms):
            variable, power, level = term[0]
            if len(term) > 1 or power > 1:
                members[group_of(term, layout.variables)].append(place)
            elif level is None:
                self.number_slopes[:, layout.row_of[variable]] = coefficients.slopes[:, place]
            else:
                # A category may have very many terms, so its group is looked up once.
                if variable not in of_category:
                    of_category[variable] = members[group_of(term, layout.variables)]
                of_category[variable].append(place)
        self.places_of_group = dict(members)
        self._mean_offset = 0.0
        if (offset := model.spec.offset) is not None:
            self.number_slopes[:, layout.row_of[offset]], self._mean_offset = 1, model.profile.means[offset]
        self.tables = [self._table(group, places) for group, places in members.items()]

    def _table(self, group: TermGroup, places: list[int]) -> GroupTable:
        categories, slopes = categories_of(group, self.layout.variables), self.coefficients.slopes[:, places]
        mean = slopes @ self.coefficients.term_means[places]
        return GroupTable(group, categories, self._by_codes(group, slopes), mean)

    def levels_in(self, group: TermGroup) -> list[list[Any]]:
        """For each of the group's categories, its level in each of the group's terms."""
        places, variables = self.places_of_group[group], self.layout.variables
        axes = (axis for axis, factor in enumerate(group) if variables[factor.variable].is_category)
        return [[self.terms[place][axis].level for place in places] for axis in axes]

    def _by_codes(self, group: TermGroup, values: np.ndarray) -> np.ndarray:
        """From the shape (any, the group's terms) to a table that has an axis for each category after the first."""
        categories = categories_of(group, self.layout.variables)
        if not categories:
            return values[:, -1].copy()
        table = np.zeros([len(values), *(len(self.shares[category]) for category in categories)])
        np.moveaxis(table, 0, -1)[tuple(self.levels_in(group))] = values.T
        for axis, category in enumerate(categories, 1):
            by_level = np.moveaxis(table, axis, -1)
            by_level[...] = with_averages(by_level, self.shares[category])
        return table

    def explicit_terms(self) -> dict[Term, np.ndarray]:
        """Each output's slope by term, with terms added for the values that are accepted but count as the average."""
        slopes = dict(zip(self.terms, self.coefficients.slopes.T, strict=True))
        for grouped in self.tables:
            for term in self._accepted_terms(grouped.group):
                levels = (factor.level for factor in term if factor.variable in grouped.categories)
                if term not in slopes and (entry := grouped.table[:, *levels]).any():
                    slopes[term] = entry
        return slopes

    def _accepted_terms(self, group: TermGroup) -> Iterator[Term]:
        def choices(factor: Factor) -> list[Factor]:
            variable = self.layout.variables[factor.variable]
            if variable.levels is None:
                return [factor]
            levels = [*range(len(variable.levels)), *([MISSING] if variable.nullable else [])]
            return [factor._replace(level=level) for level in levels]

        return product(*map(choices, group))

    def _evaluator(self, values: Values, any_missing: bool = True) -> TermEvaluator:
        return TermEvaluator(self.layout, values, self.fills, self.centres, any_missing)

    def _effect(self, grouped: GroupTable, evaluator: TermEvaluator) -> np.ndarray:
        """Shape (outputs, rows)."""
        outputs, *widths = grouped.table.shape
        entries = grouped.table.reshape(outputs, -1).take(evaluator.slots(grouped.categories, widths), axis=1)
        return entries if len(grouped.categories) == len(grouped.group) else entries * evaluator.product(grouped.group)

    def linear_predictors(self, values: Values, any_missing: bool) -> np.ndarray:
        """Shape (outputs, rows)."""
        evaluator = self._evaluator(values, any_missing)
        linear = np.zeros((len(self.intercepts), values.rows))
        if self.layout.numbers:
            for output, slopes in zip(linear, self.number_slopes, strict=True):
                products = evaluator.numbers.astype(float, order="C")
                products *= slopes[:, None]
                # A lone row would be summed pairwise, which rounds differently.
                output[:] = products.sum(axis=0) if values.rows > 1 else products.cumsum()[-1]
        for grouped in self.tables:
            linear += self._effect(grouped, evaluator)
        linear += self.intercepts[:, None]
        return linear

    def explain(self, values: Values, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one output of each row: the baseline, and each variable's part in the shape (variables, rows).

        The variables of a product share its effect equally.
        """
        layout, rows = self.layout, np.arange(values.rows)
        evaluator = self._evaluator(values)
        parts = np.zeros((len(layout.variables), values.rows))
        centred_means = self.fills - layout.for_numbers(self.centres)
        parts[layout.numbers] = self.number_slopes[outputs].T * (evaluator.numbers - centred_means[:, None])
        for grouped in self.tables:
            variables = [factor.variable for factor in grouped.group]
            effect = self._effect(grouped, evaluator)[outputs, rows] - grouped.mean[outputs]
            parts[variables] += effect / len(variables)
        baselines = self.intercepts + self.coefficients.slopes @ self.coefficients.term_means + self._mean_offset
        return baselines[outputs], parts

    @cached_property
    def absorbed_places(self) -> list[int]:
        """The places of the terms whose levels have sources of error of their own."""
        levels = self.uncertainty and self.uncertainty.levels
        return self.places_of_group[(Factor(levels.category),)] if levels else []

    @cached_property
    def _root(self) -> _Root:
        assert self.uncertainty
        root, levels, absorbed = self.uncertainty.root[:, 0], self.uncertainty.levels, self.absorbed_places
        if not levels:
            return _Root(slice(None), self.terms, root)
        others = np.delete(np.arange(len(self.terms)), absorbed)
        by_code = self._by_codes(
            (Factor(levels.category),), root[:, 1:][:, absorbed] / self.uncertainty.scales[absorbed]
        )
        return _Root(others, [self.terms[place] for place in others], root[:, np.r_[0, others + 1]], by_code)

    @property
    def values_for_interval(self) -> int:
        """How many values a row's interval or leverage takes."""
        return len(self.terms) - len(self.absorbed_places)

    def _scaled_terms(self, values: Values) -> np.ndarray:
        assert self.uncertainty
        terms, places = self._evaluator(values).matrix(self._root.terms, self.shares), self._root.places
        return (terms - self.uncertainty.centres[places, None]) / self.uncertainty.scales[places, None]

    def _absorbed_codes(self, values: Values) -> np.ndarray:
        assert self.uncertainty and self.uncertainty.levels
        return values.codes[self.layout.row_of[self.uncertainty.levels.category]]

    def _whitened(self, values: Values, scaled_terms: np.ndarray) -> np.ndarray:
        """The root of the inverse information times each row's terms: shape (sources of error, rows)."""
        _, _, root, by_code = self._root
        whitened = root[:, :1] + root[:, 1:] @ scaled_terms
        return whitened if by_code is None else whitened + by_code[:, self._absorbed_codes(values)]

    def spreads(self, values: Values) -> np.ndarray:
        """x' I^-1 x for each row's terms x, where I is the information."""
        assert self.uncertainty
        spreads, levels = (self._whitened(values, self._scaled_terms(values)) ** 2).sum(axis=0), self.uncertainty.levels
        return spreads + levels.inverse[self._absorbed_codes(values)] if levels else spreads

    @cached_property
    def _used_variables(self) -> np.ndarray:
        """For each variable, whether the prediction depends on it."""
        used = np.zeros(len(self.layout.variables), bool)
        used[self.layout.numbers] = self.number_slopes.any(axis=0)
        used[[factor.variable for group in self.places_of_group for factor in group]] = True
        return used

    def has_stand_ins(self, values: Values) -> np.ndarray:
        """For each row, whether its prediction rests on a missing value, or on a level that the fit had no rows for."""
        layout, used = self.layout, self._used_variables
        found = np.isnan(values.numbers[used[layout.numbers]]).any(axis=0)
        for index, codes in zip(layout.categories, values.codes, strict=True):
            if used[index]:
                found |= (codes == MISSING) | (self.shares[index][codes] == 0)
        return found

    def margins(self, values: Values, level: float, row_weights: np.ndarray | float | None) -> np.ndarray:
        """Half the width of an interval for each linear predictor: of the mean, or of a new row of that weight.

        It is NaN for the mean at a level whose error is not known.
        """
        uncertainty = self.uncertainty
        assert uncertainty
        scaled = self._scaled_terms(values)
        whitened = self._whitened(values, scaled)
        variances = np.einsum("ij,ij->j", whitened, uncertainty.times_variances(whitened))
        if levels := uncertainty.levels:
            codes = self._absorbed_codes(values)
            variances += levels.variances[codes]
            if levels.covariances is not None:
                variances += 2 * np.einsum("ij,ij->j", whitened, levels.covariances[:, codes])
        variances += uncertainty.isotropic * (scaled**2).sum(axis=0)
        variances += uncertainty.intercept_variance if row_weights is None else uncertainty.dispersion / row_weights
        for category, confined in uncertainty.confined_levels.items() if row_weights is None else ():
            variances[np.isin(values.codes[self.layout.row_of[category]], confined)] = np.nan
        tail = (1 + level) / 2
        quantile = special.ndtri(tail) if uncertainty.df is None else special.stdtrit(uncertainty.df, tail)
        return np.sqrt(np.maximum(variances, 0)) * quantile

    @property
    def memory_bytes(self) -> int:
        root = self.uncertainty.root.nbytes if self.uncertainty else 0
        return root + sum(grouped.table.nbytes for grouped in self.tables)
