"""A model as a JSON document that any language can score from."""

from math import prod
from typing import Any

import msgspec
import numpy as np
from pydantic import Field

from betahat.families.links import LinkName
from betahat.metrics.schema import Described
from betahat.models.exports.markers import missing_numbers
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor, Term, expanded, name_of
from betahat.models.variables import MISSING
from betahat.options import Label
from betahat.tables.stored import Kind

MOST_ROUNDING_GROWTH = 1e6


class ExportedInput(Described):
    name: str
    kind: Kind
    """A date is days since 1970."""
    levels: list[Label] | None
    """A category's levels. Any other value was not seen in training."""
    nullable: bool
    fill: float | None
    """What stands in for a missing number. Without one, trees take it as missing."""


class ExportedVariable(ExportedInput):
    """What a formula derives from the inputs. With the kind `categorical`, its value is the position of a level."""

    expression: dict[str, Any]
    """A tree of the nodes `column`, `number`, `apply`, `among`, `bin` and `piecewise`."""


class ExportedFactor(Described):
    """One of: the input to a `power`; 1 where it is at `level`; 1 where it is `missing`.

    Where plain powers would lose digits, as those of a year do, it is the input less `centre` to the `centred_power`.
    """

    input: str | None = None
    derived: int | None = None
    """In place of an `input`: a position in the model's `derived`."""
    power: int | None = None
    centre: float | None = None
    centred_power: int | None = None
    level: Label | None = None
    missing: bool | None = None


class ExportedTerm(Described):
    name: str
    factors: list[ExportedFactor]
    """The term is their product."""
    coefficients: list[float]
    """One for each output."""


class ExportedModel(Described):
    """Each output is its intercept plus the sum of its coefficients times their terms."""

    model: str
    target: str
    classes: list[Label] | None
    link: LinkName
    """`logit`: the output is the log-odds of the last class. `softmax`: there is an output for each class."""
    smearing: float | None = None
    """For a fit of the target's `log` or `log1p`, the prediction is this times exp(output), less 1 for `log1p`."""
    threshold: float | None
    """Of two classes, the last is predicted when its probability, or the output under `identity`, is at least this."""
    missing: list[float]
    """Numbers that mean a missing value in any input."""
    inputs: list[ExportedInput]
    derived: list[ExportedVariable] | None = None
    offset: int | None = None
    """The position in `derived` of what is added to the output as it is."""
    intercepts: list[float] | None = None
    terms: list[ExportedTerm] | None = None
    lightgbm: str | None = Field(None, description="For boosting. A category goes in as its level's position.")
    features: list[int] | None = None
    """Unless the trees take all the inputs in order: each feature's position in `inputs`, followed by `derived`."""


def to_document(scorer: Scorer) -> dict[str, Any]:
    model, predictor = scorer.model, scorer.predictor
    variables = model.spec.variables
    document = {
        "model": scorer.id,
        "target": model.spec.target.name,
        "classes": model.classes,
        "link": model.link.name,
        "threshold": model.threshold if len(model.classes or ()) == 2 else None,
        "missing": missing_numbers(scorer.read_as),
        "inputs": [_input(scorer, index) for index in range(len(scorer.inputs))],
    } | _of_formula(scorer)
    if not isinstance(predictor, LinearPredictor):
        return (
            document
            | {"lightgbm": predictor.text}
            | ({"features": predictor.features} if "derived" in document else {})
        )
    slopes, centres = {(): predictor.intercepts, **predictor.explicit_terms()}, predictor.centres
    if centres and _multiplies_out_safely(scorer, slopes, centres):
        slopes, centres = _multiplied_out(slopes, centres), {}
    intercepts = slopes.pop(())
    terms = [
        {
            "name": name_of(term, variables),
            "factors": [_factor(factor, scorer, centres) for factor in term],
            "coefficients": coefficients,
        }
        for term, coefficients in slopes.items()
    ]
    return document | {"intercepts": intercepts, "terms": terms}


def _of_formula(scorer: Scorer) -> dict[str, Any]:
    spec, first = scorer.model.spec, len(scorer.inputs)
    derived = [
        _input(scorer, index) | {"expression": msgspec.to_builtins(variable.expression)}
        for index, variable in enumerate(scorer.layout.derived, first)
    ]
    fields = {
        "derived": derived or None,
        "offset": None if spec.offset is None else spec.offset - first,
        "smearing": scorer.model.smearing if spec.logarithm else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _input(scorer: Scorer, index: int) -> dict[str, Any]:
    variable, profile = scorer.model.spec.variables[index], scorer.model.profile
    trees_know_missing = scorer.linear is None and profile.had_missing[index]
    is_filled = variable.nullable and not variable.is_category and not trees_know_missing
    return {
        "name": variable.name,
        "kind": variable.kind,
        "levels": variable.levels,
        "nullable": variable.nullable,
        "fill": profile.means[index] if is_filled else None,
    }


def _multiplied_out(slopes: dict[Term, np.ndarray], centres: dict[int, float]) -> dict[Term, np.ndarray]:
    offsets, plain = {variable: -centre for variable, centre in centres.items()}, dict[Term, np.ndarray]()
    for term, coefficients in slopes.items():
        for part, multiple in expanded(term, offsets):
            plain[part] = plain.get(part, 0) + multiple * coefficients
    return plain


def _multiplies_out_safely(scorer: Scorer, slopes: dict[Term, np.ndarray], centres: dict[int, float]) -> bool:
    """Whether plain powers are at most so many times the size of centred ones, by which rounding errors would grow."""
    lows, highs = scorer.model.profile.lows, scorer.model.profile.highs
    growth = {index: 1 + 2 * abs(centre) / ((highs[index] - lows[index]) / 2 or 1) for index, centre in centres.items()}
    return all(prod(growth.get(f.variable, 1) ** f.power for f in term) <= MOST_ROUNDING_GROWTH for term in slopes)


def _factor(factor: Factor, scorer: Scorer, centres: dict[int, float]) -> dict[str, Any]:
    variable = scorer.layout.variables[factor.variable]
    source = {"derived": factor.variable - len(scorer.inputs)} if variable.expression else {"input": variable.name}
    if factor.level is None and factor.variable in centres:
        return {**source, "centre": centres[factor.variable], "centred_power": factor.power}
    if factor.level is None:
        return {**source, "power": factor.power}
    if factor.level == MISSING:
        return {**source, "missing": True}
    return {**source, "level": (variable.levels or ())[factor.level]}
