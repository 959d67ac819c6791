"""The check of a bundle's description, which answers, pages and charts then take on trust."""

from typing import Any

import msgspec
from pydantic import TypeAdapter, ValidationError

from betahat.charts.words import METRICS, PARAMETERS
from betahat.errors import quote
from betahat.models.bundle import bad_bundle
from betahat.models.consistency import require
from betahat.models.description import Coefficient, Model, Tuning
from betahat.models.fitted import FittedModel
from betahat.names import Tags
from betahat.workflows.like import OPTIONS_OF

MOST_DEPTH = 20

_TAGS: TypeAdapter[dict[str, str]] = TypeAdapter(Tags)


def checked_description(fields: dict[str, Any], model: FittedModel) -> dict[str, Any]:
    """The description, less any field that this release does not know."""
    require(_is_plain(fields, MOST_DEPTH), "its description is nested too deeply, or has too large a number")
    try:
        described = Model.model_validate_json(msgspec.json.encode(fields), strict=True)
        _TAGS.validate_python(described.tags)
    except ValidationError as error:
        first = error.errors()[0]
        place = quote("/".join(map(str, first["loc"])))
        raise bad_bundle(f"its description is not valid at {place} ({first['msg']})") from None
    _check_agreement(described, model)
    _check_request(described)
    require(described.headline.metric in METRICS, "its headline has an unknown metric")
    require(all(map(_can_be_charted, described.coefficients)), "a coefficient lacks its estimate")
    require(
        len({term.bootstrap is None for term in described.coefficients if term.standardized}) < 2,
        "some of its coefficients lack a bootstrap",
    )
    require(not described.tuning or _is_search(described.tuning), "its `tuning` is not valid")
    require(not model.path or model.path.parameter in PARAMETERS, "its path has an unknown parameter")
    return _known(fields, described.model_dump(by_alias=True, exclude_unset=True))


def _is_plain(value: Any, depth: int) -> bool:
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_is_plain(member, depth - 1) for member in members)
    return not isinstance(value, int) or abs(value) < 1 << 64


def _known(given: Any, validated: Any) -> Any:
    """The values as they were written, at the places that validation kept."""
    if isinstance(given, dict):
        return {name: _known(value, validated[name]) for name, value in given.items() if name in validated}
    return list(map(_known, given, validated)) if isinstance(given, list) else given


def _check_agreement(described: Model, model: FittedModel) -> None:
    classes = model.classes
    agrees = {
        "dataset": described.dataset == model.dataset,
        "inputs": [column.name for column in described.inputs] == [variable.name for variable in model.spec.inputs],
        "target": described.target == model.spec.target.name,
        "task": described.task == ("classification" if classes else "regression"),
        "classes": described.classes == classes,
        "positive_class": described.positive_class == (classes[1] if classes and len(classes) == 2 else None),
    }
    for field, holds in agrees.items():
        require(holds, f"its description and its model differ in `{field}`")


def _check_request(described: Model) -> None:
    """Enough for `like` to rebuild the request, which is then validated as any other is."""
    request = described.request
    algorithm = request.get("algorithm")
    require(described.algorithm in OPTIONS_OF and str(algorithm) in OPTIONS_OF, "this release lacks its algorithm")
    require(request.keys() <= OPTIONS_OF[str(algorithm)].model_fields.keys(), "its request has an unknown option")
    require(described.features is not None, "it does not list its features")
    if any(term.bootstrap for term in described.coefficients):
        require(type(request.get("bootstrap")) is int, "its request has no `bootstrap`")


def _can_be_charted(term: Coefficient) -> bool:
    return not term.standardized or bool(term.estimate)


def _is_search(tuning: Tuning) -> bool:
    values = [candidate.model_extra or {} for candidate in tuning.candidates]
    parameters = [{name: own[name] for name in PARAMETERS.keys() & own.keys()} for own in values]
    return (
        tuning.metric in METRICS
        and 0 <= tuning.chosen < len(values)
        and all(own and own.keys() == parameters[0].keys() for own in parameters)
        and all(type(value) in (int, float) for own in parameters for value in own.values())
    )
