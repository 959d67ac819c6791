"""Parameters and answers that several routes share."""

from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Header, Path, Query, Request
from pydantic import BaseModel, Field
from starlette.responses import Response

from betahat.api.middleware.guard import CALLERS_KEY
from betahat.names import Name, key_fingerprint

Item = TypeVar("Item")

CURSOR = r"^[0-9]{1,18}(\.[0-9a-f]{1,2000})?$"
SORT = "A field to order by, with `-` before it for descending order."

DatasetRef = Annotated[
    str,
    Path(
        description="A dataset's id, or a name for its newest upload.",
        openapi_examples={"sonar": {"summary": "The sonar sample", "value": "sonar"}},
    ),
]
ModelRef = Annotated[
    str,
    Path(
        description="A model's id, `name:3`, `name@alias`, or a name (its `live` alias, else its newest).",
        openapi_examples={"mines": {"summary": "The first training example", "value": "mines"}},
    ),
]
NameFilter = Annotated[Name | None, Query(description="Only those with this name.")]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="Any unique text. A retry with the same key gets the first try's result.",
    ),
]


@dataclass(frozen=True)
class Paging:
    limit: int
    cursor: str | None


async def _paging(
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items to list.")] = 100,
    cursor: Annotated[str | None, Query(pattern=CURSOR, description="The last page's `next`.")] = None,
) -> Paging:
    return Paging(limit, cursor)


PagingDep = Annotated[Paging, Depends(_paging)]


def _fingerprint(request: Request) -> str | None:
    key = request.scope.get(CALLERS_KEY)
    return key_fingerprint(key) if key else None


# The fingerprint of the key that the guard let in. None on a server without keys.
CallerKey = Annotated[str | None, Depends(_fingerprint)]


class Listing(BaseModel, Generic[Item]):
    items: list[Item] = Field(description="Newest first, unless sorted otherwise.")
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class StoredJson(Response):
    """JSON that is already encoded, and was validated before it was stored."""

    media_type = "application/json"
