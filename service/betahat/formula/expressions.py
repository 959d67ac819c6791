"""What a formula computes from a row, as a small closed tree, and the one way to evaluate it.

Every value is a number, and NaN is missing. True is 1 and false 0, a date is days since 1970, and a category is the
position of its level.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np


class Node(msgspec.Struct, frozen=True, tag_field="node", cache_hash=True):
    pass


class Column(Node, frozen=True, tag="column"):
    name: str


class Number(Node, frozen=True, tag="number"):
    value: float


class Apply(Node, frozen=True, tag="apply"):
    function: str
    arguments: tuple["Expression", ...]


class Among(Node, frozen=True, tag="among"):
    """Whether the argument is one of the values."""

    argument: "Expression"
    values: tuple[float, ...]


class Bin(Node, frozen=True, tag="bin"):
    """The number of `inner_breaks` that lie below the argument, which must be above `low` and at most `high`."""

    argument: "Expression"
    inner_breaks: tuple[float, ...]
    low: float | None
    high: float | None


class Piecewise(Node, frozen=True, tag="piecewise"):
    """A polynomial for each run between `breaks`, in the argument less that run's origin, highest power first."""

    argument: "Expression"
    breaks: tuple[float, ...]
    origins: tuple[float, ...]
    coefficients: tuple[tuple[float, ...], ...]


Expression = Column | Number | Apply | Among | Bin | Piecewise
OfRow = Callable[[Sequence[Any]], float]


def _comparison(compare: Callable[..., Any]) -> Callable[..., Any]:
    return lambda left, right: np.where(np.isnan(left) | np.isnan(right), np.nan, compare(left, right))


def _and(left: Any, right: Any) -> Any:
    """As in R, false and anything is false, even if that is missing."""
    return np.where((left == 0) | (right == 0), 0.0, np.where(np.isnan(left + right), np.nan, 1.0))


def _not(value: Any) -> Any:
    return np.where(np.isnan(value), np.nan, value == 0)


def _months_since_1970(days: Any) -> Any:
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.where(np.isnan(days), np.nan, months)


def _power(base: Any, exponent: Any) -> Any:
    """NumPy would give 1 for a missing value to the power 0."""
    return np.where(np.isnan(base + exponent), np.nan, np.power(base, exponent))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "neg": np.negative,
    "<": _comparison(np.less),
    "<=": _comparison(np.less_equal),
    ">": _comparison(np.greater),
    ">=": _comparison(np.greater_equal),
    "==": _comparison(np.equal),
    "!=": _comparison(np.not_equal),
    "&": _and,
    "|": lambda left, right: _not(_and(_not(left), _not(right))),
    "!": _not,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "pmin": np.minimum,
    "pmax": np.maximum,
    "year": lambda days: _months_since_1970(days) // 12 + 1970,
    "month": lambda days: _months_since_1970(days) % 12 + 1,
    # The first day of 1970 was a Thursday, and Monday is 1.
    "weekday": lambda days: (np.floor(days) + 3) % 7 + 1,
}


def arguments_of(node: Expression) -> Sequence[Expression]:
    if isinstance(node, Column | Number):
        return ()
    return node.arguments if isinstance(node, Apply) else (node.argument,)


def _columns(node: Expression) -> Iterator[str]:
    if isinstance(node, Column):
        yield node.name
    for argument in arguments_of(node):
        yield from _columns(argument)


def columns_in(node: Expression) -> list[str]:
    return list(dict.fromkeys(_columns(node)))


class Evaluator:
    """Evaluates expressions on one run of rows, each shared part once. `column` gives a column's values by name.

    Outside a function's domain it gives NaN, and marks the row in `outside`.
    """

    def __init__(self, column: Callable[[str], np.ndarray], rows: int) -> None:
        self._column = column
        self._rows = rows
        self.outside = np.zeros(rows, bool)
        self._known: dict[Expression, np.ndarray] = {}

    def __call__(self, node: Expression) -> np.ndarray:
        """Shape (rows,)."""
        if node not in self._known:
            arguments = [self(argument) for argument in arguments_of(node)]
            with np.errstate(all="ignore"):
                values = self._compute(node, arguments)
            if arguments and not (finite := np.isfinite(values)).all():
                self.outside |= ~finite & ~np.isnan(arguments).any(axis=0)
                values = np.where(finite, values, np.nan)
            self._known[node] = values
        return self._known[node]

    def _compute(self, node: Expression, arguments: list[np.ndarray]) -> np.ndarray:
        if isinstance(node, Column):
            return self._column(node.name).astype(float, copy=False)
        if isinstance(node, Number):
            return np.full(self._rows, node.value)
        if isinstance(node, Apply):
            return FUNCTIONS[node.function](*arguments)
        [x] = arguments
        if isinstance(node, Among):
            return np.where(np.isnan(x), np.nan, np.isin(x, node.values))
        if isinstance(node, Bin):
            low, high = -np.inf if node.low is None else node.low, np.inf if node.high is None else node.high
            return np.where((x > low) & (x <= high), np.searchsorted(node.inner_breaks, x), np.nan)
        run = np.searchsorted(node.breaks, x, "right")
        return _horner((column[run] for column in np.array(node.coefficients).T), x - np.array(node.origins)[run])


def _horner(coefficients: Any, x: Any) -> Any:
    total = 0.0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def compile_for_one_row(node: Expression, place_of: Mapping[str, int]) -> OfRow | None:
    """What `Evaluator` gives for one row, to the last bit, without arrays; or None where that would not be quicker.

    The row holds each numeric column at its `place_of`. Outside a function's domain the result is not finite.
    """
    if isinstance(node, Column):
        place = place_of.get(node.name)
        return None if place is None else lambda row: row[place]
    if isinstance(node, Number):
        return lambda row: node.value
    compiled = [compile_for_one_row(argument, place_of) for argument in arguments_of(node)]
    arguments = [argument for argument in compiled if argument]
    if len(arguments) < len(compiled):
        return None
    if isinstance(node, Piecewise):
        return _piecewise_for_one_row(node, *arguments)
    if not isinstance(node, Apply) or not isinstance(function := FUNCTIONS[node.function], np.ufunc):
        return None
    # Times zero, an infinite argument makes the result NaN, even where the function would hide it.
    first, second = arguments[0], arguments[-1]
    if len(arguments) == 1:
        return lambda row: float(function(x := first(row))) + 0 * x
    return lambda row: float(function(x := first(row), y := second(row))) + 0 * (x + y)


def _piecewise_for_one_row(node: Piecewise, argument: OfRow) -> OfRow:
    breaks, origins, coefficients = node.breaks, node.origins, node.coefficients

    def piecewise(row: Sequence[Any]) -> float:
        x = argument(row)
        run = bisect_right(breaks, x)
        return _horner(coefficients[run], x - origins[run])

    return piecewise
