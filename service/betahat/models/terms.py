"""Terms: the products of columns that a linear model has one coefficient for."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement, groupby, product
from math import prod
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from betahat.metrics.plain import label_text
from betahat.models.variables import MISSING, Variable

_NO_LEVEL = -9


class Factor(NamedTuple):
    """A power of a number or, with a `level`, whether a column is at that level or has a MISSING."""

    input: int
    power: int = 1
    level: int | None = None


Term = tuple[Factor, ...]
# A term whose categories are not yet at any one level. It stands for a term at each level, and
# any row is non-zero in only one of those.
TermGroup = tuple[Factor, ...]


def families(inputs: Sequence[Variable], degree: int, interactions: Sequence[Sequence[str]]) -> list[TermGroup]:
    """Each column with its gap indicator, then powers and products degree by degree, then the interactions."""
    found: list[TermGroup] = []
    for index, column in enumerate(inputs):
        found.append((Factor(index),))
        if column.gaps and column.levels is None:
            found.append((Factor(index, level=MISSING),))
    numbers = [index for index, column in enumerate(inputs) if column.levels is None]
    products = [c for power in range(2, degree + 1) for c in combinations_with_replacement(numbers, power)]
    if interactions:
        position = {column.name: index for index, column in enumerate(inputs)}
        products += [tuple(position[name] for name in pair) for pair in interactions if set(pair) <= set(position)]
    distinct: dict[tuple[int, ...], tuple[int, ...]] = {}
    for members in products:
        distinct.setdefault(tuple(sorted(members)), members)
    return found + [tuple(Factor(*power) for power in Counter(c).items()) for c in distinct.values()]


def categories_of(group: TermGroup, inputs: Sequence[Variable]) -> list[int]:
    return [factor.input for factor in group if inputs[factor.input].levels is not None]


def width_of(group: TermGroup, inputs: Sequence[Variable]) -> int:
    return prod(inputs[index].width for index in categories_of(group, inputs))


def terms_of(group: TermGroup, inputs: Sequence[Variable]) -> list[Term]:
    """The group's terms, with the last category's level changing fastest."""

    def at_each_level(factor: Factor) -> list[Factor]:
        column = inputs[factor.input]
        if column.levels is None:
            return [factor]
        return [Factor(factor.input, level=k) for k in [*range(len(column.levels)), *[MISSING] * column.gaps]]

    return list(product(*map(at_each_level, group)))


def pack_terms(terms: Sequence[Sequence[tuple[int, int, int | None]]]) -> np.ndarray:
    """A row for each factor: its term, input, power and level."""
    rows = [
        (t, i, power, _NO_LEVEL if level is None else level) for t, term in enumerate(terms) for i, power, level in term
    ]
    return np.array(rows, np.int32).reshape(-1, 4)


def unpack_terms(packed: np.ndarray) -> list[Term]:
    return [
        tuple(Factor(index, power, None if level == _NO_LEVEL else level) for _, index, power, level in rows)
        for _, rows in groupby(packed.tolist(), key=itemgetter(0))
    ]


def name_of(term: Term, inputs: Sequence[Variable]) -> str:
    """`x`, `x^2`, `a*b`, `sex=M` or `x is missing`. A group's categories show no level."""

    def name(factor: Factor) -> str:
        column = inputs[factor.input]
        if factor.level == MISSING:
            return f"{column.name} is missing"
        if factor.level is not None and column.levels:
            return f"{column.name}={label_text(column.levels[factor.level])}"
        return column.name if factor.power == 1 else f"{column.name}^{factor.power}"

    return "*".join(map(name, term))
