"""A linear model compiled for scoring: a slope for each plain number, and a table for each other group of terms.

Sums run in one fixed order, without BLAS, so that a row's prediction is the same to the last bit in any batch.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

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
        places_of_group = defaultdict(list)
        for place, term in enumerate(self.terms):
            if term == (Factor(term[0].variable),):
                self.number_slopes[:, layout.row_of[term[0].variable]] = coefficients.slopes[:, place]
            else:
                places_of_group[group_of(term, layout.variables)].append(place)
        self._mean_offset = 0.0
        if (offset := model.spec.offset) is not None:
            self.number_slopes[:, layout.row_of[offset]], self._mean_offset = 1, model.profile.means[offset]
        self.tables = [self._table(group, places) for group, places in places_of_group.items()]

    def _table(self, group: TermGroup, places: list[int]) -> GroupTable:
        categories, slopes = categories_of(group, self.layout.variables), self.coefficients.slopes
        table = np.zeros([len(slopes), *(len(self.shares[category]) for category in categories)])
        for place in places:
            levels = (factor.level for factor in self.terms[place] if factor.variable in categories)
            table[:, *levels] = slopes[:, place]
        for axis, category in enumerate(categories, 1):
            by_level = np.moveaxis(table, axis, -1)
            by_level[...] = with_averages(by_level, self.shares[category])
        return GroupTable(group, categories, table, slopes[:, places] @ self.coefficients.term_means[places])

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

    def _scaled_terms(self, values: Values) -> np.ndarray:
        assert self.uncertainty
        terms = self._evaluator(values).matrix(self.terms, self.shares)
        return (terms - self.uncertainty.centres[:, None]) / self.uncertainty.scales[:, None]

    def _whitened(self, scaled_terms: np.ndarray) -> np.ndarray:
        assert self.uncertainty
        root = self.uncertainty.root[:, 0]
        return root[:, :1] + root[:, 1:] @ scaled_terms

    def whitened(self, values: Values) -> np.ndarray:
        """The root of the inverse information times each row's terms: shape (sources of error, rows)."""
        return self._whitened(self._scaled_terms(values))

    def margins(self, values: Values, level: float, row_weights: np.ndarray | float | None) -> np.ndarray:
        """Half the width of an interval for each linear predictor: of the mean, or of a new row of that weight."""
        uncertainty = self.uncertainty
        assert uncertainty
        scaled = self._scaled_terms(values)
        whitened = self._whitened(scaled)
        variances = np.einsum("ij,ij->j", whitened, uncertainty.times_variances(whitened))
        variances += uncertainty.isotropic * (scaled**2).sum(axis=0)
        variances += uncertainty.intercept_variance if row_weights is None else uncertainty.dispersion / row_weights
        tail = (1 + level) / 2
        quantile = special.ndtri(tail) if uncertainty.df is None else special.stdtrit(uncertainty.df, tail)
        return np.sqrt(np.maximum(variances, 0)) * quantile

    @property
    def memory_bytes(self) -> int:
        root = self.uncertainty.root.nbytes if self.uncertainty else 0
        return root + sum(grouped.table.nbytes for grouped in self.tables)
