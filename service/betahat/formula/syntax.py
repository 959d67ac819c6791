"""From text to a tree, by R's grammar and precedence, and back to text."""

import re
from functools import cache
from typing import Any, Literal, NamedTuple

from betahat.errors import Invalid, quote

MOST_CHARACTERS = 20_000
MOST_DEPTH = 60

_NAME = r"(?:[^\W\d]|\.(?![0-9]))[\w.]*"
_GRAMMAR = rf"""
formula: either "~" either
?either: both | either OR both -> operation
?both: negation | both AND negation -> operation
?negation: comparison | NOT negation -> prefix
?comparison: sum | sum COMPARE sum -> operation
?sum: product (SIGN product)*
?product: membership | product TIMES membership -> operation
?membership: interaction | membership IN interaction -> operation
?interaction: signed | interaction COLON signed -> operation
?signed: power | SIGN signed -> prefix
?power: atom | atom POWER signed -> operation
?atom: NUMBER -> number | TEXT -> text | name | OPEN either ")" -> brackets | name "(" [arguments] ")" -> call
name: NAME | QUOTED_NAME
arguments: argument ("," argument)*
?argument: either | name "=" either -> keyword

OR: /\|\|?/
AND: /&&?/
NOT: /!(?!=)/
COMPARE: /[<>=!]=|[<>]/
SIGN: /[-+]/
TIMES: /\*(?!\*)|\//
POWER: /\^|\*\*/
IN: "%in%"
COLON: ":"
OPEN: "("
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
TEXT: /"(\\.|[^"\\])*"|'(\\.|[^'\\])*'/s
NAME: /{_NAME}/
QUOTED_NAME: /`(\\.|[^`\\])+`/s
%ignore /\s+/
"""
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}


class Syntax(NamedTuple):
    """A node of the tree. `value` is a name, a number, a text, an operator or a function's name."""

    kind: Literal["name", "number", "text", "brackets", "prefix", "operation", "sum", "call", "keyword"]
    value: Any
    children: tuple["Syntax", ...]
    # Where it starts, or where its operator is, counted from 1.
    position: int
    depth: int = 1


class Mistake(Exception):
    """What is wrong at a place in a formula or an expression."""

    def __init__(self, reason: str, position: int) -> None:
        super().__init__(reason, position)
        self.reason, self.position = reason, position

    def in_option(self, option: str) -> Invalid:
        return Invalid("invalid_formula", f"At position {self.position} of `{option}`: {self.reason}", f"/{option}")


def _node(kind: Any, value: Any, children: Any, position: int) -> Syntax:
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > MOST_DEPTH:
        raise Mistake(f"it is nested more than {MOST_DEPTH} deep.", position)
    return Syntax(kind, value, tuple(children), position, depth)


def _unquoted(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.S)


class _Builder:
    """Lark calls the method of each rule as it is reduced, so no deep tree is ever built."""

    def formula(self, sides: list[Syntax]) -> list[Syntax]:
        return sides

    def name(self, parts: list[Any]) -> Syntax:
        [token] = parts
        return _node("name", _unquoted(token) if token.type == "QUOTED_NAME" else str(token), (), token.start_pos + 1)

    def number(self, parts: list[Any]) -> Syntax:
        return _node("number", float(parts[0]), (), parts[0].start_pos + 1)

    def text(self, parts: list[Any]) -> Syntax:
        return _node("text", _unquoted(parts[0]), (), parts[0].start_pos + 1)

    def brackets(self, parts: list[Any]) -> Syntax:
        return _node("brackets", None, parts[1:], parts[0].start_pos + 1)

    def prefix(self, parts: list[Any]) -> Syntax:
        return _node("prefix", str(parts[0]), parts[1:], parts[0].start_pos + 1)

    def operation(self, parts: list[Any]) -> Syntax:
        left, operator, right = parts
        return _node("operation", _SPELLINGS.get(operator, str(operator)), (left, right), operator.start_pos + 1)

    def sum(self, parts: list[Any]) -> Syntax:
        """Its value holds the sign before each summand. A long sum is one node, and so is not deep."""
        return _node("sum", ("+", *map(str, parts[1::2])), parts[::2], parts[0].position)

    def arguments(self, parts: list[Syntax]) -> list[Syntax]:
        return parts

    def keyword(self, parts: list[Syntax]) -> Syntax:
        return _node("keyword", parts[0].value, parts[1:], parts[0].position)

    def call(self, parts: list[Any]) -> Syntax:
        function, arguments = parts
        return _node("call", function.value.removeprefix("np."), arguments or (), function.position)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr", start=["formula", "either"], transformer=_Builder())


def _parse(text: str, start: str) -> Any:
    from lark import UnexpectedCharacters, UnexpectedToken

    if len(text) > MOST_CHARACTERS:
        raise Mistake(f"it is longer than {MOST_CHARACTERS:,} characters.", MOST_CHARACTERS + 1)
    try:
        return _parser().parse(text, start=start)
    except UnexpectedCharacters as error:
        hint = " Is a quote left open?" if error.char in "'\"`" else " Put a name that holds it in backticks."
        raise Mistake(f"{quote(error.char)} has no meaning here.{hint}", (error.pos_in_stream or 0) + 1) from None
    except UnexpectedToken as error:
        if error.token.type == "$END":
            hint = " A formula is `target ~ terms`." if start == "formula" and "~" not in text else ""
            raise Mistake(f"it ends too soon.{hint}", len(text) + 1) from None
        hint = {"=": " To compare, write ==."}.get(error.token, "")
        hint = " Put a name that has spaces in backticks." if error.token.type == "NAME" else hint
        raise Mistake(f"{quote(str(error.token))} cannot come here.{hint}", (error.token.start_pos or 0) + 1) from None


def parse_formula(text: str) -> tuple[Syntax, Syntax]:
    """The target and the terms."""
    target, terms = _parse(text, "formula")
    return target, terms


def parse_expression(text: str) -> Syntax:
    return _parse(text, "either")


def spelt(name: str) -> str:
    """A column's name as a formula writes it."""
    is_plain = re.fullmatch(_NAME, name) and name != "."
    return name if is_plain else "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def text_of(node: Syntax) -> str:
    """The node in R's own spacing, so that two ways to type it give one name."""
    children = list(map(text_of, node.children))
    match node.kind:
        case "name":
            return node.value
        case "number":
            return f"{node.value:.15g}"
        case "text":
            return f"'{node.value}'"
        case "brackets":
            return f"({children[0]})"
        case "prefix":
            return node.value + children[0]
        case "operation":
            return (node.value if node.value in "^/:" else f" {node.value} ").join(children)
        case "sum":
            return " ".join(f"{sign} {child}" for sign, child in zip(node.value, children, strict=True))[2:]
        case "keyword":
            return f"{node.value} = {children[0]}"
    return f"{node.value}({', '.join(children)})"
