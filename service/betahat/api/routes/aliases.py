"""A model name's aliases, and its history."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Body, Path
from pydantic import Field

from betahat.api.json_bodies import JsonRoute
from betahat.api.parameters import CallerKey, Listing, PagingDep
from betahat.api.problems import problems
from betahat.api.services import ServicesDep
from betahat.errors import Notice
from betahat.metrics.schema import Described
from betahat.names import Name
from betahat.options import Options
from betahat.store.history import EventKind
from betahat.workflows.promote import Promotion, promote

router = APIRouter(prefix="/models/{name}", tags=["Models"], route_class=JsonRoute, responses=problems(404))

ModelName = Annotated[Name, Path(description="The name trained under.", openapi_examples={"mines": {"value": "mines"}})]
AliasName = Annotated[
    Name,
    Path(description="`live` is what the bare name means.", openapi_examples={"live": {"value": "live"}}),
]


class AliasTarget(Options):
    version: int = Field(ge=1, lt=10**9, strict=True)
    if_version: int | None = Field(None, ge=0, lt=10**9, strict=True)
    """Move the alias only if it is at this version now. 0 means that it is not set."""
    force: bool = False
    """Move it even to a version with another target, other classes, or an input from another column."""


class Alias(Described):
    name: str
    alias: str
    version: int
    model: str
    """The id of that version."""
    previous: int | None
    """The version that the alias pointed at before."""
    warnings: list[Notice]


class HistoryEvent(Described):
    event: EventKind
    time: datetime
    version: int | None
    """Null when an alias was deleted."""
    model: str | None
    """The id of that version."""
    alias: str | None
    previous: int | None
    """The version that the alias pointed at before."""
    forced: bool
    """Whether the alias moved only because of `force`."""
    key: str | None
    """The fingerprint of the caller's key, as `betahat fingerprint` prints it. Null on a server without keys."""


class History(Listing[HistoryEvent]):
    """A page of events."""


@router.put("/aliases/{alias}", summary="Point an alias at a version", responses=problems(409, 413))
def set_alias(
    services: ServicesDep,
    key: CallerKey,
    name: ModelName,
    alias: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples={"first": {"summary": "Version 1", "value": {"version": 1}}})],
) -> Alias:
    """Promotes or rolls back. Once this has answered, no worker or replica uses the alias's old version.

    A version that could break the alias's callers is a 409, unless the alias has pointed at it before.
    """
    promotion = Promotion(name, alias, target.version, target.if_version, target.force)
    promoted = promote(services.store, services.settings, promotion, key)
    return Alias(name=name, alias=alias, version=target.version, **promoted._asdict())


@router.delete("/aliases/{alias}", summary="Delete an alias", status_code=204)
def delete_alias(services: ServicesDep, key: CallerKey, name: ModelName, alias: AliasName) -> None:
    """The model stays. Without `live`, the bare name means the newest version."""
    services.store.models.delete_alias(name, alias, key)


@router.get("/history", summary="A name's history")
def get_history(services: ServicesDep, paging: PagingDep, name: ModelName) -> History:
    """Each training, import, move of an alias and delete, newest first. It outlives the versions."""
    return History.model_validate(vars(services.store.history.page(name, paging.limit, paging.cursor)))
