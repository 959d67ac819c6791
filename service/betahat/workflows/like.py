"""Training `like` a stored model: its request again, with its features pinned and the caller's fields on top."""

from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from betahat.annotations import models_in
from betahat.errors import Invalid, NotFound
from betahat.options import Options
from betahat.settings import Settings
from betahat.store import Store
from betahat.training.options import SAID_BY_A_FORMULA, TrainOptions
from betahat.training.requests import TrainRequest
from betahat.training.train import check_request

Fields = dict[str, Any]

# Several algorithms have these, but each with a scale or choices of its own.
NOT_TRANSFERABLE = ("alpha", "l1_ratio", "penalty", "select")
# A request takes one of these, so either overrides both.
SET_THE_THRESHOLD = ("threshold", "costs")

OPTIONS_OF: dict[str, type[TrainOptions]] = {
    algorithm: options
    for options in models_in(TrainRequest)
    if issubclass(options, TrainOptions)
    for algorithm in get_args(options.model_fields["algorithm"].annotation)
}


class Likeness(Options):
    like: str = Field(max_length=250)
    """A model's id, `name`, `name:3` or `name@alias`."""


def _optional_fields() -> dict[str, Any]:
    """Every field of every algorithm, with no default. Which of them apply is known only once the model is."""
    variants = defaultdict(list)
    for options in OPTIONS_OF.values():
        for name, field in options.model_fields.items():
            variants[name].append(field)
    return {
        name: (_common_type(fields), Field(None, description=_common_description(fields)))
        for name, fields in variants.items()
    }


def _common_type(fields: list[FieldInfo]) -> Any:
    first = fields[0]
    if all((field.annotation, field.metadata) == (first.annotation, first.metadata) for field in fields):
        return Annotated[first.annotation, *first.metadata] if first.metadata else first.annotation
    if all(get_origin(field.annotation) is Literal for field in fields):
        return Literal[tuple(choice for field in fields for choice in get_args(field.annotation))]
    return Any


def _common_description(fields: list[FieldInfo]) -> str | None:
    return fields[0].description if len({field.description for field in fields}) == 1 else "As the algorithm takes it."


if TYPE_CHECKING:
    TrainLike = Likeness
else:
    TrainLike = create_model(
        "TrainLike",
        __base__=Likeness,
        __doc__="A stored model's request, on the same features. Any other field that is given overrides it.",
        **_optional_fields(),
    )


def request_like(store: Store, settings: Settings, request: Likeness) -> Fields:
    """The fields of the whole request that this one stands for. The caller validates them."""
    model = store.models.get(request.like)
    given = request.model_dump(exclude_unset=True, exclude={"like"})
    inherited = _inherited_fields(model, given)
    if given.get("formula"):
        inherited = _without(inherited, SAID_BY_A_FORMULA)
    elif "formula" not in inherited:
        inherited.setdefault("target", model["target"])
        if "features" not in given:
            target = given.get("target", inherited["target"])
            inherited["features"] = [name for name in trained_features(store, settings, model) if name != target]
        if (inherited | given)["features"] is not None:
            inherited.pop("exclude", None)
    inherited = _suited_to_target(inherited, model, given)
    return _suited_to_algorithm(inherited, given) | given


def _inherited_fields(model: Fields, given: Fields) -> Fields:
    """The model's own choices and its pinned formula, less those that the given fields displace."""
    inherited = _chosen_fields(model["request"])
    if pinned := model["params"].get("formula"):
        inherited["formula"] = pinned
    tried = [entry["request"] for entry in model.get("leaderboard") or ()]
    if given.get("algorithm") == "auto" and tried:
        # The winner's formula may be one that `auto` wrote, which the others must not be held to.
        plainest = next((request for request in tried if "formula" not in request), tried[0])
        inherited = _without(inherited, ("formula",)) | plainest
    if given.keys() & {"formula", "target", "features"}:
        inherited.pop("formula", None)
    if any(given.get(name) is not None for name in SET_THE_THRESHOLD):
        inherited = _without(inherited, SET_THE_THRESHOLD)
    return inherited


def _suited_to_target(inherited: Fields, model: Fields, given: Fields) -> Fields:
    if given.get("target", model["target"]) != model["target"]:
        return _without(inherited, ("task", "positive_class"))
    if model["positive_class"] is not None and not given.keys() & {"task", "formula"}:
        # By default the rarer class is the positive one, and other rows may have another.
        return inherited | {"positive_class": model["positive_class"]}
    return inherited


def _suited_to_algorithm(inherited: Fields, given: Fields) -> Fields:
    algorithm = (inherited | given)["algorithm"]
    if algorithm == inherited["algorithm"]:
        return inherited
    unknown = inherited.keys() - OPTIONS_OF[algorithm].model_fields.keys()
    return _without(inherited, (*unknown, *NOT_TRANSFERABLE))


def trained_features(store: Store, settings: Settings, model: Fields) -> list[str]:
    """The columns that a model was fitted from. Its `inputs` lack those that a lasso or a search then dropped."""
    if (recorded := model.get("features")) is not None:
        return recorded
    request, inputs = model["request"], [column["name"] for column in model["inputs"]]
    if request["features"] is not None:
        return [name for name in dict.fromkeys(request["features"]) if name not in request["exclude"]]
    # The default features follow from the dataset, if it is still there and today's rules accept the request.
    with suppress(NotFound, Invalid, ValidationError):
        options = OPTIONS_OF[request["algorithm"]].model_validate(_chosen_fields(request))
        plan = check_request(store.datasets.get(model["dataset"]).info, options, settings)
        return list(dict.fromkeys([*(column.name for column in plan.features), *inputs]))
    return inputs


def _chosen_fields(request: Fields) -> Fields:
    """A stored request without the defaults that it was filled with, which must not count as choices."""
    fields = OPTIONS_OF[request["algorithm"]].model_fields
    return {
        name: value for name, value in request.items() if name == "algorithm" or not _is_default(fields[name], value)
    }


def _is_default(field: FieldInfo, value: Any) -> bool:
    if field.is_required():
        return False
    default = field.get_default(call_default_factory=True)
    if isinstance(default, BaseModel) and isinstance(value, dict):
        # An earlier release may have stored fewer fields.
        default = default.model_dump(include=set(value))
    return value == to_jsonable_python(default)


def _without(fields: Fields, names: tuple[str, ...]) -> Fields:
    return {name: value for name, value in fields.items() if name not in names}
