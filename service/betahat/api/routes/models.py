"""/models: find, get and delete models."""

import re
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Depends, Path, Query
from starlette.responses import Response

from betahat.api.middleware.rules import RouteRules
from betahat.api.model_answers import AS_TEXT, WantsText, model_answer
from betahat.api.parameters import SORT, CallerKey, Listing, ModelRef, NameFilter, PagingDep, StoredJson
from betahat.api.problems import problems
from betahat.api.services import ServicesDep
from betahat.metrics.schema import Described
from betahat.models.description import Model, ModelInput, ModelSummary
from betahat.names import Name, ShortText
from betahat.store.model_search import ModelFilter

router = APIRouter(prefix="/models", tags=["Models"])

ModelSort = Literal[
    "created_at",
    "-created_at",
    "name",
    "-name",
    "algorithm",
    "-algorithm",
    "target",
    "-target",
    "headline",
    "-headline",
]


class ModelList(Listing[ModelSummary]):
    """A page of models."""


class ModelInputs(Described):
    model: str
    name: str | None
    version: int | None
    inputs: list[ModelInput]


class DeletedVersions(Described):
    name: str
    deleted: list[int]
    kept: list[int]


async def _filter(
    name: NameFilter = None,
    tag: Annotated[
        list[ShortText] | None, Query(max_length=50, description="`team:growth`, or `team` for any value. Repeatable.")
    ] = None,
    dataset: Annotated[ShortText | None, Query(description="An id, or a name for every dataset that has it.")] = None,
    target: Annotated[ShortText | None, Query(description="Only those that predict this column.")] = None,
    alias: Annotated[Name | None, Query(description="Only those that have this alias now.")] = None,
    search: Annotated[
        ShortText | None, Query(description="Text in the id, name, algorithm, target or a tag, in any case.")
    ] = None,
) -> ModelFilter:
    return ModelFilter(name, dataset, target, alias, search, [_name_and_value(text) for text in tag or ()])


def _name_and_value(tag: str) -> tuple[str, str | None]:
    name, *value = re.split("[:=]", tag, maxsplit=1)
    return name, value[0] if value else None


@router.get("", summary="List models", response_model=ModelList)
def list_models(
    services: ServicesDep,
    paging: PagingDep,
    wanted: Annotated[ModelFilter, Depends(_filter)],
    sort: Annotated[ModelSort, Query(description=SORT)] = "-created_at",
) -> StoredJson:
    """Every version of every name, and unnamed models, or those that meet all the filters."""
    return StoredJson(msgspec.json.encode(services.store.models.page(paging.limit, paging.cursor, wanted, sort)))


@router.get("/{ref}", summary="Get a model", response_model=Model, responses={200: AS_TEXT, **problems(404)})
def get_model(services: ServicesDep, ref: ModelRef, wants_text: WantsText) -> Response:
    """What POST /train answered, with the aliases that the model has now. `Accept: text/plain` gives a summary."""
    return model_answer(services.store.models.document(ref), wants_text)


@router.get("/{ref}/inputs", summary="A model's inputs", response_model=ModelInputs, responses=problems(404))
@RouteRules(for_predict_keys=True)
def get_model_inputs(services: ServicesDep, ref: ModelRef) -> StoredJson:
    """What a prediction needs. A predict key may read this much of a model."""
    model = services.store.models.get(ref)
    shown = {"model": model["id"], "name": model["name"], "version": model["version"], "inputs": model["inputs"]}
    return StoredJson(msgspec.json.encode(shown))


@router.delete("/{ref}", summary="Delete a model", status_code=204, responses=problems(404, 409))
def delete_model(
    services: ServicesDep,
    key: CallerKey,
    ref: Annotated[str, Path(description="An id, `name:3`, or a name that has one version.")],
) -> None:
    """Deletes one version, whose number is never used again. A model that has an alias is a 409."""
    services.store.models.delete(ref, key)


@router.delete("", summary="Delete a name's older versions", responses=problems(404))
def delete_old_versions(
    services: ServicesDep,
    key: CallerKey,
    name: Annotated[Name, Query(description="The name trained under.")],
    keep: Annotated[int, Query(ge=0, lt=10**9, description="How many of the newest versions stay.")],
) -> DeletedVersions:
    """A version that has an alias always stays."""
    models = services.store.models
    deleted = [model.version for model in models.prune(name, keep, key)]
    return DeletedVersions.model_validate({"name": name, "deleted": deleted, "kept": sorted(models.versions(name))})
