"""A request's formula, `where` and `exposure` as expressions over a dataset's columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from math import prod
from typing import Any, NamedTuple

from betahat.errors import quote
from betahat.formula.binding import Binder, Kind
from betahat.formula.expansion import MOST_TERMS, expand
from betahat.formula.expressions import Apply, Column, Expression, columns_in
from betahat.formula.shapes import Shape, name_of, shape_of
from betahat.formula.syntax import MOST_CHARACTERS, Mistake, Syntax, parse_expression, parse_formula, spelt, text_of
from betahat.models.spec import Logarithm
from betahat.training.options import FamilyOptions, TrainOptions

# The most variables in one interaction.
MOST_ORDER = 8


class Target(NamedTuple):
    name: str
    expression: Expression
    kind: Kind
    is_factor: bool = False
    # The logarithm of it that is fitted, if any.
    logarithm: Logarithm | None = None


class Terms(NamedTuple):
    """The right side of a formula. A term lists its shapes by their index."""

    shapes: list[Shape]
    terms: list[tuple[int, ...]]
    intercept: bool


class Offset(NamedTuple):
    name: str
    expression: Expression


@contextmanager
def mistakes_in(option: str) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise mistake.in_option(option) from None


class Expressions:
    """Binds a request's texts. Until `levels_of` knows a text column's levels, the results serve only as a check."""

    def __init__(
        self, options: TrainOptions, kinds: Mapping[str, Kind], levels_of: Callable[[str], Sequence[Any] | None]
    ) -> None:
        self._options = options
        self._kinds = kinds
        self._binder = Binder(kinds, levels_of)
        with mistakes_in("formula"):
            self._sides = None if options.formula is None else parse_formula(options.formula)

    def target(self, takes_logarithms: bool) -> Target:
        if self._sides is None:
            name = self._options.target or ""
            return Target(name, Column(name), self._kinds[name], name in self._options.categorical)
        node, logarithm = self._sides[0], None
        if takes_logarithms and node[:2] in (("call", "log"), ("call", "log1p")) and len(node.children) == 1:
            with mistakes_in("formula"):
                self._binder.number(node)
            node, logarithm = node.children[0], node.value
        with mistakes_in("formula"):
            is_factor = node[:2] in (("call", "factor"), ("call", "C")) and len(node.children) == 1
            inner = node.children[0] if is_factor else node
            expression, kind = self._binder.value(inner)
            if not columns_in(expression):
                raise Mistake("the target must use a column.", node.position)
        name = expression.name if isinstance(expression, Column) else name_of(inner)
        return Target(name, expression, "numeric" if logarithm else kind, is_factor, logarithm)

    def where(self) -> Expression | None:
        if self._options.where is None:
            return None
        with mistakes_in("where"):
            node = parse_expression(self._options.where)
            expression, kind = self._binder.value(node)
            if kind != "boolean":
                raise Mistake("it must be true or false for each row, as `age >= 25` is.", node.position)
        return expression

    def uses_default_columns(self) -> bool:
        return self._sides is None or bool(_dots(self._sides[1]))

    def pinned(self, default_columns: Sequence[str]) -> str | None:
        """The formula with its dots spelt out, if it has any and is then not too long to send."""
        text, dots = self._options.formula, _dots(self._sides[1]) if self._sides else []
        if text is None or not dots or not default_columns:
            return None
        spelt_out = f"({' + '.join(map(spelt, default_columns))})"
        if len(text) + len(dots) * len(spelt_out) > MOST_CHARACTERS:
            return None
        for place in sorted(dots, reverse=True):
            text = text[: place - 1] + spelt_out + text[place:]
        return text

    def right_side(self, default_columns: Sequence[str], target: Target) -> tuple[Terms | None, Offset | None]:
        """A formula's terms, and the sum of its offsets and of the exposure's logarithm."""
        exposure = self._options.exposure if isinstance(self._options, FamilyOptions) else None
        offsets, terms = [] if exposure is None else [parse_expression(f"log({spelt(exposure)})")], None
        with mistakes_in("formula"):
            if self._sides is not None:
                expansion = expand(self._sides[1], default_columns)
                shapes = [shape_of(node, self._binder) for node in expansion.variables]
                terms, offsets = Terms(shapes, expansion.terms, expansion.intercept), [*expansion.offsets, *offsets]
                _check_terms(terms, target)
            if not offsets:
                return terms, None
            total = reduce(lambda left, right: Apply("+", (left, right)), map(self._binder.number, offsets[:50]))
            if len(offsets) > 50 or not columns_in(total):
                raise Mistake("an offset must use a column, and there can be 50 at most.", offsets[0].position)
        return terms, Offset(f"offset({' + '.join(map(text_of, offsets))})", total)


def _dots(node: Syntax) -> list[int]:
    return [node.position] if node[:2] == ("name", ".") else [place for part in node.children for place in _dots(part)]


def _check_terms(terms: Terms, target: Target) -> None:
    multiplied_out = 0
    for term in terms.terms:
        shapes = [terms.shapes[index] for index in term]
        if len(shapes) > MOST_ORDER:
            raise Mistake(f"an interaction joins {MOST_ORDER} variables at most.", shapes[-1].position)
        multiplied_out += prod(shape.curves for shape in shapes) - 1
        if multiplied_out > MOST_TERMS:
            raise Mistake(f"the curves multiply out to more than {MOST_TERMS:,} terms.", shapes[-1].position)
        for shape in shapes:
            _check_shape(shape, target)


def _check_shape(shape: Shape, target: Target) -> None:
    columns = columns_in(shape.expression)
    if not columns:
        raise Mistake("a term must use a column.", shape.position)
    if isinstance(target.expression, Column) and target.name in columns:
        raise Mistake(f"the target {quote(target.name)} cannot also be among the terms.", shape.position)


def columns_of(terms: Terms) -> list[str]:
    used = (name for term in terms.terms for index in term for name in columns_in(terms.shapes[index].expression))
    return list(dict.fromkeys(used))
