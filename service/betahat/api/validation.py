"""Pydantic's findings, reworded to name the field by its JSON pointer and to offer a remedy."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Header, Path
from pydantic import BaseModel, ValidationError

from betahat.annotations import models_in
from betahat.errors import Invalid, did_you_mean, listing, quote
from betahat.fail_fast import MOST_FAULTS

# Names that people know our algorithms by from elsewhere, in lower case and without separators.
OTHER_NAMES = {
    "ols": "linear linearregression linreg lm regression leastsquares polynomial",
    "logistic": "logit logisticregression logreg classification classifier softmax multinomial",
    "lasso": "l1 lassocv",
    "ridge": "l2 ridgecv ridgeregression tikhonov",
    "elasticnet": "enet glmnet elasticnetcv",
    "stepwise": "step forward backward forwardselection backwardelimination",
    "best_subset": "subset subsets leaps regsubsets",
    "bayesian_ridge": "bayes bayesian",
    "gradient_boosting": "gbm gbdt gbt boosting boosted lightgbm lgbm xgboost xgb catboost trees randomforest",
}
# What was expected, by the first word of the type of pydantic's error.
EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "list": "an array",
    "dict": "an object",
    "model": "an object",
}

Finding = Mapping[str, Any]
Steps = Sequence[str | int]


class _Located(NamedTuple):
    """A finding, with pydantic's location of it and the steps that lead to it through the body."""

    finding: Finding
    location: Steps
    steps: tuple[str | int, ...]


class InvalidFields(Invalid):
    """One or more fields are at fault; `faults` holds a pointer and a sentence for each."""

    faults: list[tuple[str, str]]


def invalid_fields(error: ValidationError, schema: Any = None, body: Any = None) -> Invalid:
    """The refusal for a body that failed validation as the type `schema`."""
    findings = error.errors(include_url=False)[:MOST_FAULTS]
    return _refusal(_body_faults([_locate(finding, finding["loc"], body) for finding in findings], schema))


def invalid_request(error: RequestValidationError, schema: Any) -> Invalid:
    """The refusal for a request that FastAPI found fault with; `schema` is the type of its body."""
    findings = error.errors()[:MOST_FAULTS]
    in_body = [_locate(found, found["loc"][1:], error.body) for found in findings if found["loc"][0] == "body"]
    in_parameters = [_parameter_fault(found) for found in findings if found["loc"][0] != "body"]
    return _refusal(in_parameters + _body_faults(in_body, schema))


async def refuse_unknown_query(request: Request) -> None:
    """A dependency that keeps a misspelt option from being silently ignored."""
    if request.scope["query_string"]:
        parameters = get_flat_params(request.scope["route"].dependant)
        known = [field.alias for field in parameters if not isinstance(field.field_info, Path | Header)]
        if unknown := [name for name in request.query_params if name not in known][:MOST_FAULTS]:
            raise _refusal([(_pointer([name]), _unknown("query parameter", name, known)) for name in unknown])


def _refusal(faults: list[tuple[str, str]]) -> InvalidFields:
    faults = list(dict.fromkeys(faults))
    error = InvalidFields("invalid_request", " ".join(detail for _, detail in faults[:5]), faults[0][0])
    error.faults = faults
    return error


def _parameter_fault(finding: Finding) -> tuple[str, str]:
    place, *steps = finding["loc"]
    subject = f"The {place} parameter {quote(steps[0])}" if steps else f"The {place}"
    return _pointer(steps[:1]), _sentence(subject, finding)


def _locate(finding: Finding, location: Steps, body: Any) -> _Located:
    steps = list(location) if body is None else _steps_in(body, location, finding["type"] == "missing")
    if finding["type"] in ("union_tag_invalid", "union_tag_not_found"):
        steps.append(finding["ctx"]["discriminator"].strip("'"))
    return _Located(finding, location, tuple(steps))


def _body_faults(findings: list[_Located], schema: Any) -> list[tuple[str, str]]:
    """One fault for each place in the body. A union has a finding there from each of its branches."""
    by_place: dict[tuple[str | int, ...], list[_Located]] = {}
    for located in findings:
        by_place.setdefault(located.steps, []).append(located)
    faults = []
    for steps, here in by_place.items():
        subject = quote(".".join(map(str, steps))) if steps else "The body"
        # A branch that takes this type of value knows best what is wrong with it.
        telling = [located for located in here if not _expected(located.finding)]
        has_fault_inside = any(len(other) > len(steps) and other[: len(steps)] == steps for other in by_place)
        if telling:
            faults.append((_pointer(steps), _body_sentence(subject, telling[0], schema)))
        elif not has_fault_inside:
            faults.append((_pointer(steps), _wrong_type(subject, [located.finding for located in here])))
    return faults


def _body_sentence(subject: str, located: _Located, schema: Any) -> str:
    if located.finding["type"] == "extra_forbidden":
        return _unknown("field", located.location[-1], _fields_at(schema, located.location[:-1]))
    return _sentence(subject, located.finding)


def _expected(finding: Finding) -> str | None:
    """The type or the choices that a finding wanted, if its complaint is that the value is something else."""
    if finding["type"] == "literal_error":
        return finding["ctx"]["expected"]
    if finding["type"].endswith(("_type", "_parsing", "_from_float")):
        return EXPECTED.get(finding["type"].partition("_")[0])
    return None


def _wrong_type(subject: str, findings: list[Finding]) -> str:
    if len(findings) == 1 and findings[0]["type"] == "literal_error":
        return _sentence(subject, findings[0])
    expected = list(dict.fromkeys(filter(None, map(_expected, findings))))
    if EXPECTED["float"] in expected and EXPECTED["int"] in expected:
        expected.remove(EXPECTED["int"])
    return f"{subject} should be {', or '.join(expected)}."


def _sentence(subject: str, finding: Finding) -> str:
    context = finding.get("ctx", {})
    match finding["type"]:
        case "missing" | "union_tag_not_found":
            return f"{subject} is required."
        case "union_tag_invalid":
            return _not_a_choice(subject, context["tag"], context["expected_tags"])
        case "literal_error" if isinstance(finding["input"], str):
            return _not_a_choice(subject, finding["input"], context["expected"])
    reason = finding["msg"].removeprefix("Value error, ").rstrip(".")
    if reason.startswith("Input should"):
        return f"{subject}{reason.removeprefix('Input')}."
    return f"{subject}: {reason}" + ("" if reason.endswith("?") else ".")


def _not_a_choice(subject: str, value: str, expected: str) -> str:
    choices = expected.split("'")[1::2]
    folded = re.sub(r"[\W_]", "", value[:200].lower())
    meant = [choice for choice in choices if folded in OTHER_NAMES.get(choice, "").split()]
    hint = f" Did you mean {quote(meant[0])}?" if meant else did_you_mean(value, choices)
    return f"{subject} cannot be {quote(value)}; the choices are {expected}.{hint}"


def _unknown(what: str, name: str | int, known: list[str]) -> str:
    hint = did_you_mean(name, known) or (f" Here there are {listing(known, 40)}." if known else "")
    return f"There is no {what} {quote(name)} in this request.{hint}"


def _pointer(steps: Steps) -> str:
    return "".join("/" + str(step)[:200].replace("~", "~0").replace("/", "~1") for step in steps)


def _steps_in(body: Any, location: Steps, missing: bool) -> list[str | int]:
    """The steps of a location that lead through the body. Pydantic mixes in the names of unions' members."""
    steps = []
    for step in location[:-1] if missing else location:
        in_object = isinstance(body, dict) and step in body
        if in_object or (isinstance(body, list) and isinstance(step, int) and step < len(body)):
            steps.append(step)
            body = body[step]
    return [*steps, *location[-1:]] if missing else steps


def _fields_at(schema: Any, location: Steps) -> list[str]:
    """The fields that the type `schema` allows at a location."""
    candidates = list(models_in(schema))
    for step in map(str, location):
        fields = [model.model_fields[step] for model in candidates if step in model.model_fields]
        inner = [model for field in fields for model in models_in(field.annotation)]
        candidates = inner or [model for model in candidates if _is_called(model, step)] or candidates
    return list(dict.fromkeys(name for model in candidates for name in model.model_fields))


def _is_called(model: type[BaseModel], label: str) -> bool:
    """Whether a union knows this member by that label: its class's name or its discriminator's value."""
    choices = [(get_args(field.annotation), field.is_required()) for field in model.model_fields.values()]
    return label == model.__name__ or any(
        label in values and (needed or len(values) == 1) for values, needed in choices
    )
