"""A formula's expressions in SQL. Outside a function's domain they give NULL, where a database might fail."""

import math
from collections.abc import Callable, Sequence

from betahat.formula.expressions import Among, Apply, Bin, Column, Expression, Number, Piecewise, arguments_of
from betahat.models.exports.dialects import Sql, number
from betahat.models.exports.errors import not_exportable


def _truth(condition: str) -> str:
    return f"CASE {condition} WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"


def _logarithm(x: str) -> str:
    return f"CASE WHEN {x} > 0 THEN ln({x}) END"


def _logarithm_to(base: int, x: str) -> str:
    """Exact at whole powers of the base, where a comparison or a level could turn on the last bit."""
    quotient = f"ln({x}) / {number(math.log(base))}"
    whole = f"floor({quotient} + 0.5e0)"
    return f"CASE WHEN {x} <= 0 THEN NULL WHEN power({base}, {whole}) = {x} THEN {whole} ELSE {quotient} END"


def _power(x: str, y: str) -> str:
    in_domain = f"{x} > 0 OR ({x} = 0 AND {y} >= 0) OR ({x} < 0 AND {y} = floor({y}))"
    size = f"CASE WHEN {x} = 0 THEN 0 ELSE {y} * ln(abs({x})) END"
    return f"CASE WHEN NOT ({in_domain}) OR {size} > 460 THEN NULL WHEN {size} < -460 THEN 0 ELSE power({x}, {y}) END"


FUNCTIONS: dict[str, Callable[..., str]] = {
    **{sign: f"{{}} {sign} {{}}".format for sign in "+-*"},
    **{sign: lambda x, y, sign=sign: _truth(f"{x} {sign} {y}") for sign in ("<", "<=", ">", ">=")},
    "==": lambda x, y: _truth(f"{x} = {y}"),
    "!=": lambda x, y: _truth(f"{x} <> {y}"),
    "&": lambda x, y: _truth(f"({x} <> 0 AND {y} <> 0)"),
    "|": lambda x, y: _truth(f"({x} <> 0 OR {y} <> 0)"),
    "!": lambda x: _truth(f"{x} = 0"),
    "/": "{} / NULLIF({}, 0)".format,
    "^": _power,
    "neg": "0 - {}".format,
    "log": _logarithm,
    "log2": lambda x: _logarithm_to(2, x),
    "log10": lambda x: _logarithm_to(10, x),
    # The series keeps the digits that adding 1 would lose.
    "log1p": lambda x: f"CASE WHEN abs({x}) < 1e-5 THEN {x} * (1 - {x} / 2) ELSE {_logarithm(f'(1 + {x})')} END",
    "exp": lambda x: f"CASE WHEN {x} < -460 THEN 0 WHEN {x} < 460 THEN exp({x}) END",
    "sqrt": lambda x: f"CASE WHEN {x} >= 0 THEN sqrt({x}) END",
    "abs": "abs({})".format,
    "pmin": lambda x, y: f"CASE WHEN {x} <= {y} THEN {x} WHEN {x} > {y} THEN {y} END",
    "pmax": lambda x, y: f"CASE WHEN {x} >= {y} THEN {x} WHEN {x} < {y} THEN {y} END",
    "weekday": lambda days: f"floor({days}) + 4 - 7 * floor((floor({days}) + 3) / 7e0)",
}


def _by_run(x: str, comparison: str, breaks: Sequence[float], results: Sequence[str]) -> str:
    cases = [f"WHEN {x} {comparison} {number(end)} THEN {result}" for end, result in zip(breaks, results, strict=False)]
    return f"CASE {' '.join(cases)} WHEN {x} IS NOT NULL THEN {results[-1]} END"


def polynomial(x: str, coefficients: Sequence[float]) -> str:
    """By Horner's rule, highest power first."""
    total = number(coefficients[0])
    for coefficient in coefficients[1:]:
        total = f"({total}) * {x} + {number(coefficient)}"
    return total


class ExpressionWriter:
    """Gives each node a column of its own, in steps, so that no part is written out twice.

    `inputs` has each input's value as a number, by name. `steps[n]` has the columns that use only earlier steps'.
    """

    def __init__(self, inputs: dict[str, str], sql: Sql) -> None:
        self._inputs = inputs
        self._sql = sql
        self._written: dict[Expression, tuple[str, int]] = {}
        self.steps: list[dict[str, str]] = []

    def name_of(self, node: Expression) -> str:
        return self._write(node)[0]

    def _write(self, node: Expression) -> tuple[str, int]:
        """The node's name, and the number of steps that it needs."""
        if isinstance(node, Number):
            return f"CAST({number(node.value)} AS DOUBLE PRECISION)", 0
        if node not in self._written:
            arguments = [self._write(argument) for argument in arguments_of(node)]
            step, name = max((steps for _, steps in arguments), default=0), f"part_{len(self._written)}"
            if step == len(self.steps):
                self.steps.append({})
            self.steps[step][name] = f"CAST({self._text(node, [text for text, _ in arguments])} AS DOUBLE PRECISION)"
            self._written[node] = name, step + 1
        return self._written[node]

    def _text(self, node: Expression, arguments: list[str]) -> str:
        match node:
            case Column(name):
                return self._inputs[name]
            case Apply("year" | "month" as part):
                return self._sql.part_of_date(part, arguments[0])
            case Apply(function) if function in FUNCTIONS:
                return FUNCTIONS[function](*arguments)
            case Among(_, values):
                return _truth(f"({arguments[0]} IN ({', '.join(map(number, values)) or 'NULL'}))")
            case Bin(_, inner_breaks, low, high):
                x, bins = arguments[0], [str(code) for code in range(len(inner_breaks) + 1)]
                ends = [f"{x} {sign} {number(end)}" for sign, end in ((">", low), ("<=", high)) if end is not None]
                return f"CASE WHEN {' AND '.join(ends) or 'TRUE'} THEN {_by_run(x, '<=', inner_breaks, bins)} END"
            case Piecewise(_, breaks, origins, coefficients):
                distances = [f"({arguments[0]} - ({number(origin)}))" for origin in origins]
                pieces = list(map(polynomial, distances, coefficients))
                return _by_run(arguments[0], "<", breaks, pieces)
        raise not_exportable("SQL", "one of this formula's functions", "/export/json")
