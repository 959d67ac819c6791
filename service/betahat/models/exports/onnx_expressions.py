"""A formula's expressions in ONNX. NaN is missing, and a row outside a function's domain is refused."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from betahat.formula.expressions import Among, Apply, Bin, Column, Expression, Number, Piecewise, arguments_of
from betahat.models.exports.errors import not_exportable
from betahat.models.exports.onnx_graph import Graph, Tensor

DAYS_IN_400_YEARS = 146_097
DAYS_FROM_MARCH_OF_YEAR_0_TO_1970 = 719_468


def _logarithm(x: Tensor, base: float) -> Tensor:
    """Exact at whole powers of the base, where a comparison or a level could turn on the last bit."""
    quotient = x.log() / math.log(base)
    whole = (quotient + 0.5).floor()
    return ((base**whole).equals(x) & (x > 0)).choose(whole, quotient)


def _log1p(x: Tensor) -> Tensor:
    """The quotient restores the digits that adding 1 loses."""
    rounded = x + 1
    return rounded.equals(1).choose(x, rounded.log() * (x / (rounded - 1)))


def _months_since_year_0(days: Tensor) -> Tensor:
    """By years that start in March, so that a leap day is a year's last."""
    day = days.floor() + DAYS_FROM_MARCH_OF_YEAR_0_TO_1970
    era = (day / DAYS_IN_400_YEARS).floor()
    day = day - era * DAYS_IN_400_YEARS
    year = ((day - (day / 1460).floor() + (day / 36_524).floor() - (day / 146_096).floor()) / 365).floor()
    day = day - (year * 365 + (year / 4).floor() - (year / 100).floor())
    return (era * 400 + year) * 12 + ((day * 5 + 2) / 153).floor() + 2


def _remainder(x: Tensor, divisor: int) -> Tensor:
    return x - (x / divisor).floor() * divisor


# What these give for a missing argument does not matter: the writer makes it missing.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "neg": operator.neg,
    "<": lambda x, y: (x < y).as_number(),
    "<=": lambda x, y: (x <= y).as_number(),
    ">": lambda x, y: (x > y).as_number(),
    ">=": lambda x, y: (x >= y).as_number(),
    "==": lambda x, y: x.equals(y).as_number(),
    "!=": lambda x, y: (~x.equals(y)).as_number(),
    "!": lambda x: x.equals(0).as_number(),
    "log": lambda x: x.log(),
    "log1p": _log1p,
    "log2": lambda x: _logarithm(x, 2),
    "log10": lambda x: _logarithm(x, 10),
    "exp": lambda x: x.exp(),
    "sqrt": lambda x: x.apply("Sqrt"),
    "abs": abs,
    "pmin": lambda x, y: (x < y).choose(x, y),
    "pmax": lambda x, y: (x > y).choose(x, y),
    "year": lambda days: (_months_since_year_0(days) / 12).floor(),
    "month": lambda days: _remainder(_months_since_year_0(days), 12) + 1,
    "weekday": lambda days: _remainder(days.floor() + 3, 7) + 1,
}


def _bin(node: Bin, x: Tensor) -> Tensor:
    low, high = -np.inf if node.low is None else node.low, np.inf if node.high is None else node.high
    return ((x > low) & (x <= high)).choose((x > np.array(node.inner_breaks)).count(), np.nan)


def _piecewise(node: Piecewise, x: Tensor) -> Tensor:
    if not node.breaks:
        return (x - node.origins[0]).polynomial(node.coefficients[0])
    run = (x >= np.array(node.breaks)).count().as_index()
    return (x - run.pick(node.origins)).polynomial([run.pick(column) for column in np.array(node.coefficients).T])


class ExpressionWriter:
    """Writes each shared part once. `column` gives an input as expressions take it, by name."""

    def __init__(self, graph: Graph, column: Callable[[str], Tensor]) -> None:
        self._graph = graph
        self._column = column
        self._written: dict[Expression, Tensor] = {}

    def __call__(self, node: Expression) -> Tensor:
        if node not in self._written:
            self._written[node] = self._write(node)
        return self._written[node]

    def _write(self, node: Expression) -> Tensor:
        if isinstance(node, Column):
            return self._column(node.name)
        if isinstance(node, Number):
            return self._graph.constant(node.value)
        arguments = [self(argument) for argument in arguments_of(node)]
        missing = reduce(operator.or_, (argument.is_nan() for argument in arguments))
        # As in R, one false argument settles `&` and one true argument `|`, even if the other is missing.
        match node, arguments:
            case Apply("&"), [x, y]:
                return (x.equals(0) | y.equals(0)).choose(0, missing.choose(np.nan, 1))
            case Apply("|"), [x, y]:
                return ((abs(x) > 0) | (abs(y) > 0)).choose(1, missing.choose(np.nan, 0))
        values = _compute(node, arguments)
        self._graph.refuse(values.is_not_finite() & ~missing)
        return missing.choose(np.nan, values)


def _compute(node: Expression, arguments: list[Tensor]) -> Tensor:
    match node:
        case Apply(function) if function in FUNCTIONS:
            return FUNCTIONS[function](*arguments)
        case Among(_, values):
            return arguments[0].among(values).as_number()
        case Bin():
            return _bin(node, arguments[0])
        case Piecewise():
            return _piecewise(node, arguments[0])
    raise not_exportable("ONNX", "one of this formula's functions", "/export/json")
