"""A formula's variables: plain values, categories, bins, and curves that are learnt from the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.polynomial import Polynomial

from betahat.formula.binding import TRUTHS, Binder, Kind, constants, number_in
from betahat.formula.expressions import Apply, Bin, Column, Expression, Number, Piecewise
from betahat.formula.syntax import Mistake, Syntax, text_of

MOST_DEGREE = 20
MOST_SPLINE_TERMS = 50
MOST_BREAKS = 1000


@dataclass(frozen=True)
class Shape:
    """One variable of a formula, before anything is learnt."""

    name: str
    form: Literal["number", "category", "bins", "poly", "ns"]
    expression: Expression
    kind: Kind
    position: int
    # For a number, the power that its terms take it to. For a curve, its number of terms.
    size: int = 1
    # A spline's inner knots where they are given, the labels of bins, and a category's baseline.
    knots: tuple[float, ...] | None = None
    labels: tuple[str, ...] = ()
    baseline: Any = None

    @property
    def curves(self) -> int:
        return self.size if self.form in ("poly", "ns") else 1


def _arguments(node: Syntax, names: Sequence[str], required: int) -> dict[str, Syntax]:
    """A call's arguments by name. Those that have none take the names that are left, in order."""
    named = {child.value: child.children[0] for child in node.children if child.kind == "keyword"}
    unnamed = [child for child in node.children if child.kind != "keyword"]
    left = [name for name in names if name not in named]
    given = named | dict(zip(left, unnamed, strict=False))
    if len(given) < len(node.children) or not set(names[:required]) <= set(given) <= set(names):
        raise Mistake(f"write {node.value}({', '.join(names)}).", node.position)
    return given


def _whole(node: Syntax, what: str, most: int) -> int:
    number = number_in(node)
    if not number.is_integer() or not 1 <= number <= most:
        raise Mistake(f"{what} is a whole number from 1 to {most}.", node.position)
    return int(number)


def _rising(node: Syntax, fewest: int, most: int, may_be_infinite: bool = False) -> list[float]:
    numbers = sorted(number_in(member, may_be_infinite) for member in constants(node))
    if not fewest <= len(numbers) <= most or len(set(numbers)) < len(numbers):
        raise Mistake(f"give c() of {fewest} to {most} different numbers.", node.position)
    return numbers


def name_of(node: Syntax) -> str:
    return name_of(node.children[0]) if node[:2] == ("call", "I") and len(node.children) == 1 else text_of(node)


def shape_of(node: Syntax, binder: Binder) -> Shape:
    name, position = name_of(node), node.position
    match node.value if node.kind == "call" else None:
        case "factor" | "C":
            [inner] = _arguments(node, ["x"], 1).values()
            typed = binder.value(inner)
            if typed.kind == "datetime":
                raise Mistake("dates cannot be levels. Try year(), month() or weekday() of them.", inner.position)
            return Shape(name_of(inner), "category", *typed, position)
        case "relevel":
            given = _arguments(node, ["x", "ref"], 2)
            category, ref = shape_of(given["x"], binder), given["ref"]
            if category.form not in ("category", "bins"):
                raise Mistake("`relevel` takes a category. For numbers, put factor() around them.", position)
            baseline = ref.value if ref.kind == "text" else TRUTHS.get(text_of(ref))
            return replace(category, baseline=number_in(ref) if baseline is None else baseline)
        case "cut":
            given = _arguments(node, ["x", "breaks"], 2)
            breaks = _rising(given["breaks"], 3, MOST_BREAKS, may_be_infinite=True)
            low, high = (end if np.isfinite(end) else None for end in (breaks[0], breaks[-1]))
            bins = Bin(binder.number(given["x"]), tuple(breaks[1:-1]), low, high)
            labels = tuple(f"({start:.15g},{stop:.15g}]".replace("inf", "Inf") for start, stop in pairwise(breaks))
            return Shape(name, "bins", bins, "categorical", position, labels=labels)
        case "poly":
            given = _arguments(node, ["x", "degree"], 2)
            degree = _whole(given["degree"], "a degree", MOST_DEGREE)
            return Shape(name, "poly", binder.number(given["x"]), "numeric", position, degree)
        case "ns":
            given = _arguments(node, ["x", "df", "knots"], 1)
            if len(given) != 2:
                raise Mistake("write ns(x, df), or ns(x, knots = c()).", position)
            knots = tuple(_rising(given["knots"], 1, MOST_SPLINE_TERMS - 1)) if "knots" in given else None
            size = _whole(given["df"], "`df`", MOST_SPLINE_TERMS) if knots is None else len(knots) + 1
            return Shape(name, "ns", binder.number(given["x"]), "numeric", position, size, knots)
    expression, kind = binder.value(node)
    if kind in ("categorical", "boolean"):
        return Shape(name, "category", expression, kind, position)
    match expression:
        case Apply("^", (Column(column) as base, Number(power))) if power in range(2, MOST_DEGREE + 1):
            if binder.value(node._replace(kind="name", value=column)).kind != "boolean":
                return Shape(name, "number", base, kind, position, int(power))
    return Shape(name, "number", expression, kind, position)


def curves_of(shape: Shape, x: np.ndarray, counts: np.ndarray | None) -> list[Piecewise]:
    """The terms of `poly` or `ns`, from the training values of their argument, each of `counts` rows."""
    if len(np.unique(x[:100_000])) <= shape.size and len(np.unique(x)) <= shape.size:
        raise Mistake(f"{shape.name} needs more than {shape.size} different values.", shape.position)
    if shape.form == "poly":
        return _orthogonal_polynomials(shape, x, np.ones(len(x)) if counts is None else counts)
    low, high = float(x.min()), float(x.max())
    knots = _quantiles(x, counts, np.arange(1, shape.size) / shape.size) if shape.knots is None else shape.knots
    if len({low, high, *knots}) < shape.size + 1 or not all(low < knot < high for knot in knots):
        reason = "its knots must lie inside" if shape.knots else "too many rows are tied to place that many knots in"
        raise Mistake(f"in {shape.name}, {reason} the training range, {low:g} to {high:g}.", shape.position)
    return _natural_splines(shape.expression, [low, *knots, high])


def _quantiles(x: np.ndarray, counts: np.ndarray | None, shares: np.ndarray) -> list[float]:
    """R's default quantiles of the values, each repeated as often as it counts."""
    if counts is None:
        return np.quantile(x, shares).tolist()
    order = np.argsort(x)
    rows_through, ranks = np.cumsum(counts[order]), shares * (counts.sum() - 1)
    low, high = (x[order][np.searchsorted(rows_through, rank, "right")] for rank in (np.floor(ranks), np.ceil(ranks)))
    return (low + (high - low) * (ranks % 1)).tolist()


def _orthogonal_polynomials(shape: Shape, x: np.ndarray, counts: np.ndarray) -> list[Piecewise]:
    """R's `poly`, by the three-term recurrence: each has length 1 and is orthogonal to those before it."""
    origin = float(np.average(x, weights=counts))
    centred = x - origin
    before, polynomial = Polynomial([0.0]), Polynomial([counts.sum() ** -0.5])
    values_before, values, length = np.zeros(len(x)), polynomial(centred), 0.0
    curves = []
    for _ in range(shape.size):
        centre = (counts * centred) @ values**2
        following = (centred - centre) * values - length * values_before
        unscaled = Polynomial([-centre, 1]) * polynomial - length * before
        length = float(np.sqrt(counts @ following**2))
        if not 0 < length < np.inf:
            raise Mistake(f"the values of {shape.name} overflow. Use other units.", shape.position)
        before, polynomial, values_before, values = polynomial, unscaled / length, values, following / length
        curves.append(Piecewise(shape.expression, (), (origin,), (tuple(polynomial.coef[::-1].tolist()),)))
    return curves


def _natural_splines(argument: Expression, knots: list[float]) -> list[Piecewise]:
    """R's `ns`: cubic B-splines but the first, rotated to have no curvature at the ends, and straight beyond them."""
    from scipy.interpolate import BSpline

    low, high = knots[0], knots[-1]
    padded = np.r_[[low] * 3, knots, [high] * 3]
    basis = BSpline(padded, np.eye(len(padded) - 4)[:, 1:], 3)
    rotation = np.linalg.qr(basis([low, high], nu=2).T, mode="complete")[0][:, 2:]
    # Taylor's coefficients at the start of each run, in the shape (runs, powers from 3 down, curves).
    origins = [low, *knots]
    taylor = np.stack([basis(origins, nu=power) @ rotation / divisor for power, divisor in enumerate((1, 1, 2, 6))], 1)
    taylor[[0, -1], 2:] = 0
    return [
        Piecewise(argument, tuple(knots), tuple(origins), tuple(map(tuple, taylor[:, ::-1, curve].tolist())))
        for curve in range(rotation.shape[1])
    ]
