"""A request's expressions, evaluated on a stored table."""

from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from betahat.errors import Invalid
from betahat.formula.expressions import Column, Evaluator, Expression, columns_in
from betahat.models.derived import as_numbers_of, derive, outside_domain
from betahat.models.labels import as_label
from betahat.models.variables import Variable
from betahat.tables.stored import StoredTable
from betahat.training.formulas import Expressions, Offset, Terms
from betahat.training.plan import ColumnPlan
from betahat.training.rows.columns import as_category, missing_in, read_column
from betahat.training.rows.variables import Compute


class ComputedColumns:
    """Binds the request again, now that the levels of text columns can be read."""

    def __init__(self, table: StoredTable, plan: ColumnPlan) -> None:
        self._table, self._plan = table, plan
        self._variable = cache(self._variable_of)
        self._expressions = Expressions(plan.options, table.kinds, lambda name: self._variable(name).levels)
        self._target = self._expressions.target(takes_logarithms=bool(plan.left_side.logarithm))
        is_column = isinstance(self._target.expression, Column)
        self.target_inputs = [] if is_column else list(map(self._variable, columns_in(self._target.expression)))

    def _variable_of(self, name: str) -> Variable:
        kind = self._table.kinds[name]
        return as_category(self._table, name) if kind == "categorical" else Variable(name, kind)

    def _evaluator(self, positions: np.ndarray | None) -> Evaluator:
        def column(name: str) -> np.ndarray:
            values = as_numbers_of(self._variable(name), read_column(self._table, self._variable(name)))
            return values if positions is None else values[positions]

        return Evaluator(column, self._table.rows if positions is None else len(positions))

    def values(self, name: str, expression: Expression, positions: np.ndarray) -> np.ndarray:
        """Its value in each of those rows. One outside a function's domain is refused."""

        def refuse(variable: Variable, outside: np.ndarray) -> None:
            raise outside_domain(variable, int(positions[outside.argmax()]))

        return derive(Variable(name, "numeric", expression=expression), self._evaluator(positions), refuse)

    def at(self, positions: np.ndarray) -> Compute:
        return partial(self.values, positions=positions)

    def selected(self) -> np.ndarray:
        """For each row of the table, whether `where` is true there."""
        if (where := self._expressions.where()) is None:
            return np.ones(self._table.rows, bool)
        selected = self._evaluator(None)(where) == 1
        if not selected.any():
            raise Invalid("too_few_rows", f"`where` is true for none of the {self._table.rows:,} rows.", "/where")
        return selected

    def lacks(self, expression: Expression) -> np.ndarray:
        """For each row of the table, whether one of the expression's columns has no value there."""
        lacking = np.zeros(self._table.rows, bool)
        for name in columns_in(expression):
            if self._plan.columns[name].missing:
                lacking |= missing_in(self._table, name)
        return lacking

    def target(self, selected: np.ndarray) -> tuple[Variable, np.ndarray]:
        """The target, and its number or class in each row of the table. Only the `selected` rows need one."""
        (name, expression, kind, *_), classifies = self._target, self._plan.classification
        if isinstance(expression, Column):
            target = as_category(self._table, name) if classifies else Variable(name, self._plan.target.kind)
            return target, read_column(self._table, target)
        target, actual = Variable(name, kind, expression=expression), np.full(self._table.rows, np.nan)
        actual[selected] = self.values(name, expression, np.flatnonzero(selected))
        if not classifies:
            return target, actual
        numbers = np.unique(actual[~np.isnan(actual)]).tolist()
        target = replace(target, levels=(False, True) if kind == "boolean" else tuple(map(as_label, numbers or [0.0])))
        return target, target.codes_of_numbers(actual)

    def right_side(self) -> tuple[Terms | None, Offset | None]:
        return self._expressions.right_side(self._plan.default_columns, self._target)
