"""Pydantic's findings, reworded to name the field by its JSON pointer and to offer a remedy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, get_args

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.params import Header, Path
from pydantic import BaseModel, ValidationError

from betahat.errors import Invalid, did_you_mean, listing, quote

MOST_FAULTS = 20

Finding = Mapping[str, Any]
Steps = Sequence[str | int]


class InvalidFields(Invalid):
    """One or more fields are at fault; `faults` holds a pointer and a sentence for each."""

    faults: list[tuple[str, str]]


def invalid_fields(error: ValidationError, schema: Any = None, body: Any = None) -> Invalid:
    """The refusal for a body that failed validation as the type `schema`."""
    findings = error.errors(include_url=False)[:MOST_FAULTS]
    return _refusal([_body_fault(finding, finding["loc"], schema, body) for finding in findings])


def invalid_request(error: RequestValidationError, schema: Any) -> Invalid:
    """The refusal for a request that FastAPI found fault with; `schema` is the type of its body."""
    findings = error.errors()[:MOST_FAULTS]
    if findings[0]["type"] == "json_invalid":
        place, reason = findings[0]["loc"][-1], findings[0]["ctx"]["error"]
        return Invalid("invalid_json", f"The body is not valid JSON: {reason} at character {place}.")
    if isinstance(error.body, bytes):
        return Invalid("invalid_json", "Send the body as JSON, with `Content-Type: application/json`.")
    return _refusal(
        [
            _body_fault(finding, finding["loc"][1:], schema, error.body)
            if finding["loc"][0] == "body"
            else _parameter_fault(finding)
            for finding in findings
        ]
    )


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


def _body_fault(finding: Finding, location: Steps, schema: Any, body: Any) -> tuple[str, str]:
    steps = list(location) if body is None else _steps_in(body, location, finding["type"] == "missing")
    if finding["type"] == "extra_forbidden":
        known = _fields_at(schema, location[:-1])
        return _pointer(steps), _unknown("field", location[-1], known)
    if finding["type"] in ("union_tag_invalid", "union_tag_not_found"):
        steps.append(finding["ctx"]["discriminator"].strip("'"))
    subject = quote(".".join(map(str, steps))) if steps else "The body"
    return _pointer(steps), _sentence(subject, finding)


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
    return f"{subject} cannot be {quote(value)}; the choices are {expected}.{did_you_mean(value, choices)}"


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
    candidates = list(_models_in(schema))
    for step in map(str, location):
        fields = [model.model_fields[step] for model in candidates if step in model.model_fields]
        inner = [model for field in fields for model in _models_in(field.annotation)]
        candidates = inner or [model for model in candidates if _is_called(model, step)] or candidates
    return list(dict.fromkeys(name for model in candidates for name in model.model_fields))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)


def _is_called(model: type[BaseModel], label: str) -> bool:
    """Whether a union knows this member by that label: its class's name or its discriminator's value."""
    required = (field for field in model.model_fields.values() if field.is_required())
    return label == model.__name__ or any(label in get_args(field.annotation) for field in required)
