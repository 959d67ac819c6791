"""The check that a model from outside holds together, so that using it cannot fail or take unbounded memory."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from betahat.errors import TooLarge, quote
from betahat.formula.expressions import Column, Evaluator, Expression, Piecewise, arguments_of
from betahat.models.bundle import bad_bundle
from betahat.models.distributions import MOST_INPUTS, Distribution, Distributions, Levels
from betahat.models.fitted import Coefficients, FittedModel, Trees, Uncertainty
from betahat.models.spec import ModelSpec
from betahat.models.terms import Factor, Term, categories_of, group_of
from betahat.models.tree_text import check_trees
from betahat.models.variables import MISSING, UNSEEN, Variable
from betahat.names import is_id
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.stored import MICROSECONDS_A_DAY

# An export multiplies a product of centred powers out, into as many terms as this at most.
MOST_EXPANDED_TERMS = 10_000
MOST_POWER = 100
MOST_DEPTH = 200
# A timestamp holds its microseconds from 1970 in 64 bits.
MOST_DAYS = 2**63 // MICROSECONDS_A_DAY
LEVEL_TYPES: dict[str, set[type]] = {
    "categorical": {str},
    "boolean": {bool},
    "numeric": {int, float},
    "datetime": {int, float},
}


def require(condition: object, reason: str) -> None:
    if not condition:
        raise bad_bundle(reason)


def check_model(model: FittedModel, most_bytes: int) -> None:
    spec, outputs = model.spec, model.family.outputs
    require(is_id(model.dataset), "its dataset is not an id")
    try:
        ReadAs.model_validate(model.read_as, strict=True)
        ReadOptions(missing=model.read_as.get("missing") or [])
    except ValidationError:
        raise bad_bundle("its `read_as` is not valid") from None
    _check_spec(spec)
    require(_suits_its_classes(model), "its family and classes differ")
    require(model.smearing > 0 and (model.mean_weight is None or model.mean_weight > 0), "a scale is not positive")
    _check_array("constant", model.constant, () if outputs == 1 else (outputs,))
    _check_profile(model)
    _check_charted(model)
    if isinstance(model.predictor, Trees):
        features = range(len(spec.variables)) if model.predictor.features is None else model.predictor.features
        require(set(features) <= set(range(len(spec.variables))), "its trees have a feature that is no variable")
        require(list(features) == sorted(set(features)) and not spec.terms, "its trees' features are out of order")
        check_trees(model.predictor.text, len(features), outputs)
    else:
        _check_coefficients(model, model.predictor, most_bytes)


def _suits_its_classes(model: FittedModel) -> bool:
    """Past two classes, each has an output. Scores that are not probabilities are for a number, or for two classes."""
    classes, family = len(model.classes or ()), model.family
    if family.gives_probabilities:
        return classes >= 2 and family.outputs == (classes if classes > 2 else 1)
    return classes in (0, 2) and family.outputs == 1


def _check_array(name: str, array: np.ndarray, shape: tuple[int, ...], kinds: str = "f", finite: bool = True) -> None:
    require(array.shape == shape, f"`{name}` has the shape {array.shape}, where {shape} is needed")
    require(array.dtype.kind in kinds, f"`{name}` holds the wrong type of number")
    require(not finite or np.isfinite(array).all(), f"`{name}` is not finite")


def _check_spec(spec: ModelSpec) -> None:
    inputs = spec.inputs
    names = {variable.name for variable in inputs}
    require(len(names) == len(inputs), "two inputs have one name")
    require(spec.variables[: len(inputs)] == inputs, "an input follows a derived variable")
    for variable in spec.variables:
        _check_variable(variable, names)
    for variable in spec.target_inputs:
        _check_variable(variable, set())
    _check_variable(spec.target, {variable.name for variable in spec.target_inputs})
    require(spec.target.expression or not spec.target_inputs, "its target has inputs but no expression")
    require(spec.offset is None or _is_number(spec.variables, spec.offset), "its offset is not a numeric variable")
    for place, term in enumerate(spec.terms):
        require(_is_term(term, spec.variables), f"its term {place} is not a product of its variables")
    require(len(set(spec.terms)) == len(spec.terms), "it has a term twice")


def _is_number(variables: Sequence[Variable], index: int) -> bool:
    return 0 <= index < len(variables) and not variables[index].is_category


def _check_variable(variable: Variable, columns: set[str]) -> None:
    name, levels = quote(variable.name), variable.levels
    if levels is None:
        require(variable.kind != "categorical", f"{name} has no levels")
    else:
        is_typed = set(map(type, levels)) <= LEVEL_TYPES[variable.kind]
        require(is_typed and 0 < len(levels) == len(set(levels)), f"the levels of {name} are not valid")
    require(variable.baseline is None or 0 <= variable.baseline < variable.width, f"{name} has no such baseline")
    if variable.expression is not None:
        require(_is_expression(variable.expression, columns, MOST_DEPTH), f"the expression of {name} is not valid")
        try:
            Evaluator(lambda _: np.ones(2), 2)(variable.expression)
        except (LookupError, TypeError, ValueError):
            raise bad_bundle(f"the expression of {name} cannot be evaluated") from None


def _is_expression(node: Expression, columns: set[str], depth: int) -> bool:
    if isinstance(node, Column):
        return node.name in columns
    if isinstance(node, Piecewise) and not len(node.breaks) + 1 == len(node.origins) == len(node.coefficients):
        return False
    return depth > 0 and all(_is_expression(argument, columns, depth - 1) for argument in arguments_of(node))


def _is_term(term: Term, variables: Sequence[Variable]) -> bool:
    for index, power, level in term:
        if not (0 <= index < len(variables) and 1 <= power <= MOST_POWER):
            return False
        levels = variables[index].levels
        if level != MISSING and not (level is None if levels is None else level in range(len(levels))):
            return False
    return bool(term) and math.prod(factor.power + 1 for factor in term) <= MOST_EXPANDED_TERMS


def _check_profile(model: FittedModel) -> None:
    profile, variables = model.profile, model.spec.variables
    numbers = [index for index, variable in enumerate(variables) if not variable.is_category]
    for name in ("means", "lows", "highs"):
        _check_array(name, getattr(profile, name), (len(variables),), finite=False)
        _check_array(name, getattr(profile, name)[numbers], (len(numbers),))
    dates = [index for index in numbers if variables[index].kind == "datetime"]
    days = np.abs([profile.means[dates], profile.lows[dates], profile.highs[dates]])
    require((days <= MOST_DAYS).all(), "a date is out of range")
    _check_array("had_missing", profile.had_missing, (len(variables),), "b")
    require(profile.shares.keys() == set(range(len(variables))) - set(numbers), "`shares` are not its categories'")
    for index, shares in profile.shares.items():
        _check_array("shares", shares, (len(variables[index].levels or ()) + 2,))
        require(shares.min() >= 0 and abs(shares.sum() - 1) < 1e-6 and not shares[UNSEEN], "`shares` are not shares")


def _check_coefficients(model: FittedModel, coefficients: Coefficients, most_bytes: int) -> None:
    variables, outputs, terms = model.spec.variables, model.family.outputs, len(model.spec.terms)
    _check_array("intercepts", coefficients.intercepts, (outputs,))
    _check_array("slopes", coefficients.slopes, (outputs, terms))
    _check_array("term_means", coefficients.term_means, (terms,))
    require(all(_is_number(variables, index) for index in coefficients.centres), "a centre is not a numeric variable's")
    if coefficients.uncertainty:
        _check_uncertainty(coefficients.uncertainty, outputs, terms)
        _check_level_uncertainty(model, coefficients.uncertainty)
    # Scoring makes a table for each group of terms, with an entry for every combination of its levels.
    entries = len(variables) + sum(
        math.prod(len(model.profile.shares[category]) for category in categories_of(group, variables))
        for group in {group_of(term, variables) for term in model.spec.terms}
    )
    if 8 * outputs * entries > most_bytes:
        raise TooLarge("too_large", f"The model would take over {most_bytes:,} bytes (BETAHAT_MAX_DOCUMENT_BYTES).")


def _check_uncertainty(uncertainty: Uncertainty, outputs: int, terms: int) -> None:
    sources = uncertainty.root.shape[:1]
    _check_array("centres", uncertainty.centres, (terms,))
    _check_array("scales", uncertainty.scales, (terms,))
    _check_array("root", uncertainty.root, (*sources, outputs, 1 + terms))
    _check_array(
        "variances", uncertainty.variances, sources * (2 if uncertainty.variances.ndim == 2 else 1), finite=False
    )
    require(uncertainty.scales.all() and (uncertainty.df is None or uncertainty.df > 0), "a scale is not positive")


def _check_level_uncertainty(model: FittedModel, uncertainty: Uncertainty) -> None:
    for category, confined in uncertainty.confined_levels.items():
        require(category in model.profile.shares and confined.dtype.kind == "i", "a confined level is not a level")
    if not (levels := uncertainty.levels):
        return
    groups = {group_of(term, model.spec.variables) for term in model.spec.terms}
    uses = [group for group in groups if any(factor.variable == levels.category for factor in group)]
    is_alone = levels.category in model.profile.shares and uses == [(Factor(levels.category),)]
    require(is_alone and model.family.outputs == 1, "its absorbed category is not one")
    codes = model.profile.shares[levels.category].shape
    _check_array("levels.inverse", levels.inverse, codes)
    _check_array("levels.variances", levels.variances, codes, finite=False)
    if levels.covariances is not None:
        _check_array("levels.covariances", levels.covariances, (len(uncertainty.root), *codes), finite=False)


def _check_charted(model: FittedModel) -> None:
    if path := model.path:
        steps, terms = path.values.size, len(path.terms)
        _check_array("path.values", path.values, (steps,), "fi")
        _check_array("path.spreads", path.spreads, (terms,))
        _check_array("path.estimates", path.estimates, (steps, model.family.outputs, terms), finite=False)
        require(0 <= path.chosen < steps, "its path has no such step")
    for curve in model.curves:
        _check_array("curves.x", curve.x, (curve.x.size,))
        _check_array("curves.y", curve.y, (curve.x.size,), finite=False)


def check_distributions(distributions: Distributions, model: FittedModel) -> None:
    inputs, outputs = model.spec.inputs[:MOST_INPUTS], model.family.outputs
    reason = "its training distributions are not those of its inputs and prediction"
    require([part.name for part in distributions.inputs] == [variable.name for variable in inputs], reason)
    levels = [*(len(variable.levels or ()) for variable in inputs), outputs if outputs > 1 else 0]
    require(all(map(_has_bins, distributions.parts, levels)), reason)
    validated = distributions.validated
    require(validated is None or (len(validated) == len(distributions.prediction.counts) and any(validated)), reason)


def _has_bins(distribution: Distribution, levels: int) -> bool:
    bins = distribution.bins
    if isinstance(bins, Levels):
        suits = 0 < bins.levels == levels and all(level < levels for level in bins.common)
    else:
        suits = not levels and bins.edges == sorted(bins.edges)
    return suits and len(distribution.counts) == bins.size + 2 and any(distribution.counts)
