"""From syntax to expressions over a table's columns, with each value's type checked."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import reduce
from math import isfinite
from typing import Literal, NamedTuple

from betahat.errors import did_you_mean, listing, quote
from betahat.formula.expressions import Among, Apply, Column, Expression, Number
from betahat.formula.syntax import MOST_DEPTH, Mistake, Syntax, text_of

Kind = Literal["numeric", "categorical", "boolean", "datetime"]

OF_ONE_NUMBER = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs")
OF_A_DATE = ("year", "month", "weekday")
SHAPES = ("poly", "ns", "cut", "factor", "relevel", "C", "offset")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
TRUTHS = {"TRUE": 1.0, "True": 1.0, "true": 1.0, "FALSE": 0.0, "False": 0.0, "false": 0.0}


class Typed(NamedTuple):
    expression: Expression
    kind: Kind


class Binder:
    """`kinds` has each column's kind. `levels_of` gives a text column's levels, or None while they are not known."""

    def __init__(self, kinds: Mapping[str, Kind], levels_of: Callable[[str], Sequence[str] | None]) -> None:
        self._kinds = kinds
        self._levels_of = levels_of

    def value(self, node: Syntax) -> Typed:
        match node.kind, node.value:
            case "name", name:
                return self._named(name, node)
            case "number", number if isfinite(number):
                return Typed(Number(number), "numeric")
            case "brackets", _:
                return self.value(node.children[0])
            case "prefix", "!":
                return Typed(Apply("!", (self.number(node.children[0]),)), "boolean")
            case "prefix", sign:
                operand = self.number(node.children[0])
                return Typed(operand if sign == "+" else Apply("neg", (operand,)), "numeric")
            case "sum", _:
                return self._sum(node)
            case "operation", "%in%":
                return Typed(self._among(node.children[0], constants(node.children[1])), "boolean")
            case "operation", operator if operator in COMPARISONS:
                return Typed(self._comparison(operator, *node.children), "boolean")
            case "operation", operator if operator != ":":
                kind: Kind = "boolean" if operator in "&|" else "numeric"
                return Typed(Apply(operator, tuple(map(self.number, node.children))), kind)
            case "call", _:
                return self._call(node)
        raise Mistake(f"{text_of(node)[:80]} is not a value that can be used here.", node.position)

    def number(self, node: Syntax) -> Expression:
        """A value to compute with: true and false count as 1 and 0, and a date as days since 1970."""
        typed = self.value(node)
        if typed.kind == "categorical":
            raise Mistake(f"{quote(text_of(node))} holds text, which can only be compared with ==.", node.position)
        return typed.expression

    def _named(self, name: str, node: Syntax) -> Typed:
        if name in self._kinds:
            return Typed(Column(name), self._kinds[name])
        if name in TRUTHS:
            return Typed(Number(TRUTHS[name]), "boolean")
        remedy = did_you_mean(name, list(self._kinds)[:2000]) or f" Its columns are {listing(self._kinds)}."
        raise Mistake(f"the dataset has no column {quote(name)}.{remedy}", node.position)

    def _sum(self, node: Syntax) -> Typed:
        if len(node.children) + node.depth > 2 * MOST_DEPTH:
            raise Mistake(f"a sum inside an expression takes about {MOST_DEPTH} values at most.", node.position)
        total = self.number(node.children[0])
        for sign, summand in zip(node.value[1:], node.children[1:], strict=True):
            total = Apply(sign, (total, self.number(summand)))
        return Typed(total, "numeric")

    def _call(self, node: Syntax) -> Typed:
        function, arguments = {"minimum": "pmin", "maximum": "pmax"}.get(node.value, node.value), node.children
        if function in ("pmin", "pmax") and 2 <= len(arguments) <= MOST_DEPTH:
            return Typed(reduce(lambda a, b: Apply(function, (a, b)), map(self.number, arguments)), "numeric")
        if function in ("I", *OF_ONE_NUMBER, *OF_A_DATE) and len(arguments) == 1:
            if function == "I":
                return self.value(arguments[0])
            if function in OF_A_DATE and self.value(arguments[0]).kind != "datetime":
                raise Mistake(f"`{function}` takes a column of dates.", arguments[0].position)
            return Typed(Apply(function, (self.number(arguments[0]),)), "numeric")
        known = ["I", "pmin", "pmax", *OF_ONE_NUMBER, *OF_A_DATE]
        if function in known:
            count = "two values or more" if function in ("pmin", "pmax") else "one value"
            raise Mistake(f"`{function}` takes {count}.", node.position)
        if function in SHAPES:
            raise Mistake(f"`{function}` makes terms, so it cannot be used inside an expression.", node.position)
        remedy = did_you_mean(function, [*known, *SHAPES]) or f" There are {listing([*known, *SHAPES], 30)}."
        raise Mistake(f"there is no function {quote(function)}.{remedy}", node.position)

    def _comparison(self, operator: str, left: Syntax, right: Syntax) -> Expression:
        if left.kind == "text":
            mirrored = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}.get(operator, operator)
            left, right, operator = right, left, mirrored
        typed = self.value(left)
        if typed.kind == "categorical" and operator in ("==", "!="):
            equal = self._among(left, [right])
            return equal if operator == "==" else Apply("!", (equal,))
        other = Number(self._constant(right, typed)) if right.kind == "text" else self.number(right)
        return Apply(operator, (self.number(left), other))

    def _among(self, subject: Syntax, members: Sequence[Syntax]) -> Expression:
        typed = self.value(subject)
        return Among(typed.expression, tuple(self._constant(member, typed) for member in members))

    def _constant(self, node: Syntax, compared_with: Typed) -> float:
        """The number that stands for a constant among the values of what it is compared with."""
        expression, kind = compared_with
        if kind == "categorical" and isinstance(expression, Column):
            return self._position(node, expression.name)
        if node.kind == "text" and kind == "datetime":
            return _days(node)
        if kind == "boolean" and (truth := TRUTHS.get(text_of(node).strip("'"))) is not None:
            return truth
        return number_in(node)

    def _position(self, node: Syntax, column: str) -> float:
        if node.kind not in ("text", "number"):
            raise Mistake(f"{quote(column)} holds text, so compare it with a value in quotes.", node.position)
        levels, level = self._levels_of(column), node.value if node.kind == "text" else text_of(node)
        if levels is None:
            return 0.0
        if level not in levels:
            remedy = did_you_mean(level, levels[:2000]) or f" It has {listing(levels)}."
            raise Mistake(f"no row of {quote(column)} is {quote(level)}.{remedy}", node.position)
        return float(levels.index(level))


def _days(node: Syntax) -> float:
    try:
        moment = datetime.fromisoformat(node.value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 86_400
    except (ValueError, OverflowError):
        raise Mistake(f"{quote(node.value)} is not a date such as '2024-01-31'.", node.position) from None


def constants(node: Syntax) -> Sequence[Syntax]:
    """The members of c(...), or a lone constant."""
    return node.children if (node.kind, node.value) == ("call", "c") else [node]


def number_in(node: Syntax, may_be_infinite: bool = False) -> float:
    if node.kind == "prefix" and node.value in "+-":
        return number_in(node.children[0], may_be_infinite) * (1 if node.value == "+" else -1)
    if may_be_infinite and (node.kind, node.value) == ("name", "Inf"):
        return float("inf")
    if node.kind != "number" or not isfinite(node.value):
        raise Mistake(f"a number is needed here, not {text_of(node)[:80]}.", node.position)
    return node.value
