"""Terms, the products of variables that a linear model has a coefficient for, and the one way to evaluate them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import comb, prod
from typing import NamedTuple

import numpy as np

from betahat.metrics.plain import label_text
from betahat.models.variables import MISSING, Values, Variable, VariableLayout

INTERCEPT = "(intercept)"


class Factor(NamedTuple):
    """A power of a number or, with a `level`, whether a variable is at that level or is MISSING."""

    variable: int
    power: int = 1
    level: int | None = None


Term = tuple[Factor, ...]
# A term whose categories have no `level` yet. It stands for one term at each combination of their levels,
# and any row is non-zero in only one of those.
TermGroup = tuple[Factor, ...]


def categories_of(group: TermGroup, variables: Sequence[Variable]) -> list[int]:
    return [factor.variable for factor in group if variables[factor.variable].is_category]


def group_of(term: Term, variables: Sequence[Variable]) -> TermGroup:
    return tuple(Factor(factor.variable) if variables[factor.variable].is_category else factor for factor in term)


def name_of(term: Term, variables: Sequence[Variable]) -> str:
    """`x`, `x^2`, `a*b`, `sex=M` or `x is missing`. A group's categories show no level."""

    def name(factor: Factor) -> str:
        variable = variables[factor.variable]
        if factor.level == MISSING:
            return f"{variable.name} is missing"
        if factor.level is not None and variable.levels:
            return f"{variable.name}={label_text(variable.levels[factor.level])}"
        return variable.name if factor.power == 1 else f"{variable.name}^{factor.power}"

    return "*".join(map(name, term)) or INTERCEPT


def expanded(term: Term, offsets: Mapping[int, float]) -> list[tuple[Term, float]]:
    """The term with the `offsets` added to its variables, multiplied out: plain terms, each with its multiple."""

    def binomial(factor: Factor) -> list[tuple[Term, float]]:
        if factor.level is not None or factor.variable not in offsets:
            return [((factor,), 1.0)]
        offset, power = offsets[factor.variable], factor.power
        return [
            ((factor._replace(power=lower),) if lower else (), comb(power, lower) * offset ** (power - lower))
            for lower in range(power + 1)
        ]

    return [
        (tuple(factor for part, _ in choice for factor in part), prod(multiple for _, multiple in choice))
        for choice in product(*map(binomial, term))
    ]


class TermEvaluator:
    """Turns a run of values into terms, for training and for scoring alike.

    `fills` has a value for each numeric variable, which stands in where `any_missing` says that one is needed.
    `centres` are then subtracted from the variables that they name.
    """

    def __init__(
        self, layout: VariableLayout, values: Values, fills: np.ndarray, centres: Mapping[int, float], any_missing: bool
    ) -> None:
        self._layout = layout
        self._values = values
        self.rows = values.rows
        # Shape (numeric variables, rows): the terms that are a plain number. Where it can, it makes no copy.
        self.numbers = np.where(self._missing, fills[:, None], values.numbers) if any_missing else values.numbers
        if centres:
            self.numbers = self.numbers - layout.for_numbers(centres)[:, None]

    @cached_property
    def _missing(self) -> np.ndarray:
        return np.isnan(self._values.numbers)

    def product(self, group: TermGroup) -> np.ndarray | float:
        """The product of the group's numeric factors: shape (rows,), or 1.0 if it has none."""
        result: np.ndarray | float = 1.0
        for variable, power, level in group:
            if not self._layout.variables[variable].is_category:
                row = self._layout.row_of[variable]
                factor = self._missing[row] if level == MISSING else self.numbers[row]
                result = result * factor.astype(float, copy=False) ** power
        return result

    def slots(self, categories: Sequence[int], widths: Sequence[int]) -> np.ndarray:
        """Each row's place in a flattened table that has an axis, of the given width, for each category."""
        codes = [self._values.codes[self._layout.row_of[category]] for category in categories]
        slots = np.zeros(self.rows, np.intp)
        for code, width in zip(codes, widths, strict=True):
            slots *= width
            slots += code if code.min(initial=0) >= 0 else code % width
        return slots

    def matrix(self, terms: Sequence[Term], shares: Mapping[int, np.ndarray]) -> np.ndarray:
        """Shape (terms, rows). A level that was not fitted counts as the others, in their training `shares`."""
        matrix = np.empty((len(terms), self.rows))
        for row, term in zip(matrix, terms, strict=True):
            row[:] = self.product(term)
            for variable, _, level in term:
                if variable in shares:
                    indicator = np.zeros(len(shares[variable]))
                    indicator[level] = 1
                    row *= with_averages(indicator, shares[variable])[self.slots([variable], [len(indicator)])]
        return matrix


def with_averages(table: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The table, in which each slot of the last axis that has no share holds the weighted mean of the others."""
    return np.where(shares > 0, table, (table @ shares)[..., None])
