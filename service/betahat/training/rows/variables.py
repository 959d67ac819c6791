"""The variables that a model is trained on, with what a formula's shapes learn from the training rows."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from betahat.errors import listing, quote
from betahat.formula.expressions import Column, Expression, columns_in
from betahat.formula.shapes import Shape, curves_of
from betahat.formula.syntax import Mistake
from betahat.models.labels import as_label, as_labels, find_label
from betahat.models.terms import Factor, name_of
from betahat.models.variables import MISSING, Variable
from betahat.tables.stored import StoredTable
from betahat.training.design.features import Feature
from betahat.training.formulas import Offset, Terms, mistakes_in
from betahat.training.plan import ColumnPlan
from betahat.training.rows.columns import as_category

# From a name and an expression to its value in each of the rows.
Compute = Callable[[str, Expression], np.ndarray]


class Specified(NamedTuple):
    """The inputs come first, then the derived variables, and last any offset."""

    variables: list[Variable]
    # A formula's features. Without one they follow from the request's degree and interactions.
    features: list[Feature] | None


def specify(
    table: StoredTable,
    plan: ColumnPlan,
    terms: Terms | None,
    offset: Offset | None,
    imputes: bool,
    compute: Compute,
    training_counts: np.ndarray,
) -> Specified:
    """`training_counts` says how many training rows each of the rows stands for: 0 if it is held out."""
    used = [] if terms is None else [terms.shapes[index] for index in sorted({i for t in terms.terms for i in t})]
    categories = plan.categories if terms is None else _category_columns(plan, used, offset)
    names = dict.fromkeys([*(column.name for column in plan.features), *(columns_in(offset[1]) if offset else ())])
    variables = []
    for column in (plan.columns[name] for name in names):
        nullable = imputes and column.missing > 0
        if column.name in categories or column.kind in ("categorical", "boolean"):
            variables.append(as_category(table, column.name, nullable))
        else:
            variables.append(Variable(column.name, column.kind, nullable=nullable))
    features = None
    if terms is not None:
        builder = _Builder(variables, compute, training_counts)
        with mistakes_in("formula"):
            factors = {shape: builder.factors_of(shape) for shape in used}
        features = _features(terms, factors, variables, plan.traits.penalty_factors == "keep")
    if offset is not None:
        variables.append(Variable(offset.name, "numeric", expression=offset.expression))
    return Specified(variables, features)


def _category_columns(plan: ColumnPlan, shapes: list[Shape], offset: Offset | None) -> set[str]:
    """The columns that are used only as factor(column), and so can be read as categories."""
    as_factors = [s for s in shapes if s.form == "category" and isinstance(s.expression, Column)]
    others = [shape.expression for shape in shapes if shape not in as_factors] + ([offset.expression] if offset else [])
    return {shape.name for shape in as_factors} - {name for expression in others for name in columns_in(expression)}


class _Builder:
    """Adds each shape's derived variables to the inputs."""

    def __init__(self, variables: list[Variable], compute: Compute, training_counts: np.ndarray) -> None:
        self._variables = variables
        self._compute = compute
        self._counts = training_counts
        self._index_of_input = {variable.name: index for index, variable in enumerate(variables)}

    def _add(self, name: str, shape: Shape, expression: Expression, levels: tuple | None = None) -> int:
        nullable = any(self._variables[self._index_of_input[name]].nullable for name in columns_in(expression))
        kind = "numeric" if levels is None else shape.kind
        variable = Variable(name, kind, levels, nullable, expression)
        if variable not in self._variables[len(self._index_of_input) :]:
            self._variables.append(variable)
        return self._variables.index(variable, len(self._index_of_input))

    def factors_of(self, shape: Shape) -> list[Factor]:
        """One for each of the shape's terms, or one for all of a category's."""
        if isinstance(shape.expression, Column) and shape.form in ("number", "category"):
            index = self._index_of_input[shape.expression.name]
            if self._variables[index].is_category == (shape.form == "category"):
                return [Factor(self._relevelled(index, shape), shape.size)]
        values = self._compute(shape.name, shape.expression)
        if shape.form == "number":
            return [Factor(self._add(shape.name, shape, shape.expression))]
        if shape.form in ("category", "bins"):
            numbers = tuple(as_labels(np.unique(values[~np.isnan(values)])))
            levels = shape.labels or ((False, True) if shape.kind == "boolean" else numbers)
            return [Factor(self._relevelled(self._add(shape.name, shape, shape.expression, levels), shape))]
        learns = (self._counts > 0) & ~np.isnan(values)
        counts = self._counts[learns] if self._counts.max() > 1 else None
        curves = enumerate(curves_of(shape, values[learns], counts), 1)
        return [Factor(self._add(f"{shape.name}[{number}]", shape, curve)) for number, curve in curves]

    def _relevelled(self, index: int, shape: Shape) -> int:
        if shape.baseline is not None:
            variable = self._variables[index]
            asked = as_label(shape.baseline) if isinstance(shape.baseline, float) else shape.baseline
            baseline = find_label(asked, variable.positions)
            if baseline is None:
                reason = f"{quote(variable.name)} has no level {quote(asked)}. It has {listing(variable.positions)}."
                raise Mistake(reason, shape.position)
            self._variables[index] = replace(variable, baseline=variable.positions[baseline])
        return index


def _features(
    terms: Terms, factors: dict[Shape, list[Factor]], variables: list[Variable], chooses_subsets: bool
) -> list[Feature]:
    features: dict[frozenset, Feature] = {}
    flagged: set[frozenset[str]] = set()
    lacks_constant = not terms.intercept
    for place, term in enumerate(terms.terms):
        shapes = [terms.shapes[index] for index in term]
        groups = [_merged(choice) for choice in product(*(factors[shape] for shape in shapes))]
        # By R's rule a category loses its first level only if the rest of its term lies within an earlier term.
        every_level = set()
        for index, shape in zip(term, shapes, strict=True):
            if shape.form in ("category", "bins"):
                rest = set(term) - {index}
                has_margin = not rest or any(rest <= set(earlier) for earlier in terms.terms[:place])
                if not has_margin or lacks_constant or (chooses_subsets and not terms.intercept and not rest):
                    every_level.add(factors[shape][0].variable)
                lacks_constant = False
        first = variables[groups[0][0].variable]
        if len(term) == 1 and first.nullable and not first.is_category:
            # Variables that are missing together share one indicator.
            sources = frozenset(name for name in columns_in(shapes[0].expression))
            if sources not in flagged:
                flagged.add(sources)
                groups.append((Factor(groups[0][0].variable, level=MISSING),))
        name = "*".join(shape.name for shape in shapes) if len(groups) > 1 else name_of(groups[0], variables)
        parts = frozenset(factors[shape][0] for shape in shapes)
        features.setdefault(frozenset(groups[0]), Feature(name, tuple(groups), parts, frozenset(every_level)))
    return list(features.values())


def _merged(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
    """A product in which a variable stands once, as x:I(x^2) is x^3."""
    powers: dict[int, int] = {}
    for variable, power, _ in factors:
        powers[variable] = powers.get(variable, 0) + power
    return tuple(Factor(variable, power) for variable, power in powers.items())
