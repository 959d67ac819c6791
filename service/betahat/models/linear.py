"""A linear model compiled for scoring: a weight for each plain number, and a table for each other group.

Sums run in one fixed order, without BLAS, so that a row's prediction is the same to the last bit in any batch.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.models.terms import Factor, Term, unpack_terms
from betahat.models.values import Layout, Values
from betahat.models.variables import MISSING, UNSEEN


class Group(NamedTuple):
    """The product of `numbers` times `table`, which has an axis for the outputs and one for each category.

    A category's axis ends with the slots that the codes UNSEEN and MISSING index.
    """

    numbers: Term
    categories: tuple[int, ...]
    table: np.ndarray
    # The training mean of what it adds to each output.
    mean: np.ndarray


class LinearPredictor:
    def __init__(self, layout: Layout, plain: dict[str, Any]) -> None:
        self.layout = layout
        self.terms = unpack_terms(plain["terms"])
        self.intercepts: np.ndarray = plain["intercepts"]
        self.weights: np.ndarray = plain["weights"]
        self.uncertainty: dict[str, Any] | None = plain["uncertainty"]
        self.baselines = self.intercepts + self.weights @ plain["term_means"]
        self.number_weights = np.zeros((len(self.intercepts), len(layout.numbers)))
        members = defaultdict(list)
        for place, term in enumerate(self.terms):
            if len(term) == 1 and term[0].power == 1 and term[0].level is None:
                self.number_weights[:, layout.row_of[term[0].input]] = self.weights[:, place]
            else:
                categories = tuple(factor.input for factor in term if factor.input in layout.profile.shares)
                members[tuple(f for f in term if f.input not in categories), categories].append(place)
        self.groups = [self._group(*group, places, plain["term_means"]) for group, places in members.items()]

    def _group(self, numbers: Term, categories: tuple[int, ...], places: list[int], means: np.ndarray) -> Group:
        inputs = self.layout.inputs
        table = np.zeros([len(self.intercepts), *(len(inputs[index].levels or ()) + 2 for index in categories)])
        for place in places:
            levels = (factor.level for factor in self.terms[place] if factor.input in categories)
            table[:, *levels] = self.weights[:, place]
        for axis, index in enumerate(categories, 1):
            self._fill_unknown(np.moveaxis(table, axis, -1), index)
        return Group(numbers, categories, table, self.weights[:, places] @ means[places])

    def _fill_unknown(self, table: np.ndarray, index: int) -> None:
        """Set the slots, along the last axis, of what training did not see to the training average."""
        column = self.layout.inputs[index]
        seen = [*range(len(column.levels or ())), *[MISSING] * column.gaps]
        table[..., UNSEEN] = table[..., seen] @ self.layout.profile.shares[index]
        if not column.gaps:
            table[..., MISSING] = table[..., UNSEEN]

    def _filled(self, values: Values, has_gaps: bool) -> np.ndarray:
        if not has_gaps:
            return values.numbers
        return np.where(np.isnan(values.numbers), self.layout.means[:, None], values.numbers)

    def _factor(self, factor: Factor, values: Values, filled: np.ndarray) -> np.ndarray:
        index, power, level = factor
        row = self.layout.row_of[index]
        if index in self.layout.profile.shares:
            indicator = np.zeros(len(self.layout.inputs[index].levels or ()) + 2)
            indicator[level] = 1
            self._fill_unknown(indicator, index)
            return indicator[values.codes[row]]
        return np.isnan(values.numbers[row]) if level == MISSING else filled[row].astype(float) ** power

    def _effect(self, group: Group, values: Values, filled: np.ndarray) -> np.ndarray:
        """Outputs by rows."""
        codes = [values.codes[self.layout.row_of[index]] for index in group.categories]
        effect = group.table[:, *codes] if codes else group.table[:, None]
        for factor in group.numbers:
            effect = effect * self._factor(factor, values, filled)
        return effect

    def raw(self, values: Values, has_gaps: bool) -> np.ndarray:
        """Linear predictors: outputs by rows."""
        filled = self._filled(values, has_gaps)
        result = np.zeros((len(self.intercepts), values.rows))
        for output, weights in zip(result, self.number_weights, strict=True) if len(filled) else ():
            products = filled.astype(float, order="C")
            products *= weights[:, None]
            # A lone row would be summed pairwise, which rounds differently.
            output[:] = products.sum(axis=0) if values.rows > 1 else products.cumsum()[-1]
        for group in self.groups:
            result += self._effect(group, values, filled)
        result += self.intercepts[:, None]
        return result

    def explain(self, values: Values, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one output of each row, the baseline and each input's part. A product's is shared equally."""
        layout, filled, rows = self.layout, self._filled(values, True), np.arange(values.rows)
        parts = np.zeros((len(layout.inputs), values.rows))
        parts[layout.numbers] = self.number_weights[outputs].T * (filled - layout.means[:, None])
        for group in self.groups:
            inputs = [*group.categories, *(factor.input for factor in group.numbers)]
            parts[inputs] += (self._effect(group, values, filled)[outputs, rows] - group.mean[outputs]) / len(inputs)
        return self.baselines[outputs], parts

    def margins(self, values: Values, level: float) -> np.ndarray:
        """Half the width of each row's prediction interval."""
        assert self.uncertainty
        known, filled = self.uncertainty, self._filled(values, True)
        scaled = np.ones((1 + len(self.terms), values.rows))
        for row, term in zip(scaled[1:], self.terms, strict=True):
            for factor in term:
                row *= self._factor(factor, values, filled)
        scaled[1:] = (scaled[1:] - known["centres"][:, None]) / known["scales"][:, None]
        variances = known["noise"] + known["weights"] @ (known["root"] @ scaled) ** 2
        variances += known["isotropic"] * (scaled[1:] ** 2).sum(axis=0)
        tail = (1 + level) / 2
        return np.sqrt(variances) * (special.ndtri(tail) if known["df"] is None else special.stdtrit(known["df"], tail))
