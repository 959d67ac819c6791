"""The right side of a formula, multiplied out into terms by the rules of Wilkinson and Rogers (1973), as R does."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from betahat.formula.syntax import Mistake, Syntax, text_of

# The most terms that one product, nesting or power may give.
MOST_TERMS = 5000

# A set of the formula's variables, by their order of first appearance.
Members = frozenset[int]


class Expansion(NamedTuple):
    variables: list[Syntax]
    # Main effects, then pairs, and so on.
    terms: list[tuple[int, ...]]
    intercept: bool
    offsets: list[Syntax]


def expand(right_side: Syntax, default_columns: Sequence[str]) -> Expansion:
    """`default_columns` are what a dot stands for."""
    expander = _Expander(default_columns)
    terms = sorted(expander.terms_of(right_side, removing=False), key=len)
    return Expansion(expander.variables, [tuple(sorted(term)) for term in terms], expander.intercept, expander.offsets)


def _distinct(terms: Iterable[Members]) -> list[Members]:
    return list(dict.fromkeys(terms))


class _Expander:
    def __init__(self, default_columns: Sequence[str]) -> None:
        self._default_columns = default_columns
        self._index_of: dict[tuple[str, str], int] = {}
        self.variables: list[Syntax] = []
        self.offsets: list[Syntax] = []
        self.intercept = True

    def _variable(self, node: Syntax) -> Members:
        index = self._index_of.setdefault((node.kind, text_of(node)), len(self.variables))
        if index == len(self.variables):
            self.variables.append(node)
        return frozenset([index])

    def terms_of(self, node: Syntax, removing: bool) -> list[Members]:
        match node.kind, node.value:
            case "number", 0 | 1:
                self.intercept = (node.value == 1) != removing
                return []
            case "name", ".":
                return [self._variable(node._replace(value=name)) for name in self._default_columns]
            case "call", "offset":
                if len(node.children) != 1 or removing:
                    raise Mistake("`offset` takes one expression, and can only be added.", node.position)
                self.offsets.append(node.children[0])
                return []
            case (("name" | "call"), _):
                return [self._variable(node)]
            case "brackets", _:
                return self.terms_of(node.children[0], removing)
            case "prefix", "+" | "-":
                return self._sum([node.value], node.children, removing)
            case "sum", signs:
                return self._sum(signs, node.children, removing)
            case "operation", ":" | "%in%" | "*" | "/" | "^":
                return self._operation(node, removing)
        raise Mistake(f"{text_of(node)[:80]} is not a term. To compute a value, write it inside I().", node.position)

    def _sum(self, signs: Sequence[str], summands: Sequence[Syntax], removing: bool) -> list[Members]:
        terms: dict[Members, None] = {}
        for sign, summand in zip(signs, summands, strict=True):
            for term in self.terms_of(summand, removing != (sign == "-")):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
        return list(terms)

    def _operation(self, node: Syntax, removing: bool) -> list[Members]:
        offsets = len(self.offsets)
        left = self.terms_of(node.children[0], removing)
        right = [] if node.value == "^" else self.terms_of(node.children[1], removing)
        if len(self.offsets) > offsets:
            raise Mistake("an `offset` cannot be part of an interaction.", node.position)
        match node.value:
            case ":":
                return _crossed(left, right, node)
            case "*":
                return _distinct([*left, *right, *_crossed(left, right, node)])
            case "/":
                return _distinct([*left, *_crossed([frozenset().union(*left)], right, node)])
            case "%in%":
                return _crossed(left, [frozenset().union(*right)], node)
        order = node.children[1]
        if order.kind != "number" or not order.value.is_integer() or order.value < 1:
            raise Mistake("^ takes the highest order of interaction, a whole number from 1.", order.position)
        terms = left
        for _ in range(int(min(order.value, len(left))) - 1):
            terms = _crossed(terms, left, node)
        return terms


def _crossed(left: list[Members], right: list[Members], node: Syntax) -> list[Members]:
    too_many = Mistake(f"this gives more than {MOST_TERMS:,} terms.", node.position)
    # A power gives each term several times over, so the pairs may be more than the terms.
    if len(left) * len(right) > 20 * MOST_TERMS:
        raise too_many
    terms = _distinct(first | second for first in left for second in right if first | second)
    if len(terms) > MOST_TERMS:
        raise too_many
    return terms
