"""/models: list, get and delete models, and move their aliases."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Body, Path
from pydantic import BaseModel, ConfigDict, Field

from betahat.api.json_bodies import JsonRoute
from betahat.api.parameters import Listing, ModelRef, NameFilter, PagingDep, StoredJson
from betahat.api.problems import problems
from betahat.api.services import ServicesDep
from betahat.models.description import Model, ModelSummary
from betahat.names import Name

router = APIRouter(prefix="/models", tags=["Models"], route_class=JsonRoute)

ModelName = Annotated[Name, Path(description="The name trained under.", openapi_examples={"mines": {"value": "mines"}})]
AliasName = Annotated[
    Name,
    Path(description="`live` is what the bare name means.", openapi_examples={"live": {"value": "live"}}),
]


class ModelList(Listing[ModelSummary]):
    """A page of models."""


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: int = Field(ge=1, lt=10**9, strict=True)


class Alias(BaseModel):
    name: str
    alias: str
    version: int
    model: str = Field(description="The id of that version.")


@router.get("", summary="List models", response_model=ModelList)
def list_models(services: ServicesDep, paging: PagingDep, name: NameFilter = None) -> StoredJson:
    """Every version of every name, and unnamed models, newest first."""
    return StoredJson(msgspec.json.encode(services.store.models.page(paging.limit, paging.cursor, name)))


@router.get("/{ref}", summary="Get a model", response_model=Model, responses=problems(404))
def get_model(services: ServicesDep, ref: ModelRef) -> StoredJson:
    """What POST /train answered, with the aliases that the model has now."""
    return StoredJson(services.store.models.document(ref))


@router.put("/{name}/aliases/{alias}", summary="Point an alias at a version", responses=problems(404, 413))
def set_alias(
    services: ServicesDep,
    name: ModelName,
    alias: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples={"first": {"summary": "Version 1", "value": {"version": 1}}})],
) -> Alias:
    """Promotes or rolls back. Once this has answered, no worker or replica uses the alias's old version."""
    model_id = services.store.models.set_alias(name, alias, target.version)
    return Alias(name=name, alias=alias, version=target.version, model=model_id)


@router.delete("/{name}/aliases/{alias}", summary="Delete an alias", status_code=204, responses=problems(404))
def delete_alias(services: ServicesDep, name: ModelName, alias: AliasName) -> None:
    """The model stays. Without `live`, the bare name means the newest version."""
    services.store.models.delete_alias(name, alias)


@router.delete("/{ref}", summary="Delete a model", status_code=204, responses=problems(404, 409))
def delete_model(
    services: ServicesDep, ref: Annotated[str, Path(description="An id, `name:3`, or a name that has one version.")]
) -> None:
    """Deletes one version, whose number is never used again. A model that has an alias is a 409."""
    services.store.models.delete(ref)
