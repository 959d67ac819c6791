"""/datasets: upload, list, get and delete tables."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request
from pydantic import BaseModel, Field

from betahat.api.middleware.limits import upload_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.negotiation import BINARY
from betahat.api.openapi import A_FILE, A_FORM_WITH_A_FILE
from betahat.api.parameters import SORT, DatasetRef, IdempotencyKey, Listing, NameFilter, PagingDep, StoredJson
from betahat.api.problems import problems
from betahat.api.services import HeavyDep, ServicesDep
from betahat.api.uploads import receive, room_for_upload, with_declared_charset
from betahat.names import Name, ShortText
from betahat.serving.stored_counts import outlive_dataset
from betahat.tables.schema import ReadOptions, TableInfo, optional
from betahat.workflows.ingest import ingest, read_arriving

router = APIRouter(prefix="/datasets", tags=["Datasets"])

_HOUSES = "area,rooms,garden,price\n" + "\n".join(
    ["50,2,no,151", "64,2,yes,198", "72,3,no,212", "85,3,yes,259", "98,4,no,281", "120,5,yes,356"]
)
_UPLOAD_BODY = {
    "required": True,
    "description": "The table: a form part named `file`, or the raw body under any other content type.",
    "content": {
        "text/csv": {
            "schema": {"type": "string"},
            "examples": {"houses": {"summary": "Six houses; choose multipart to pick a file", "value": _HOUSES}},
        },
        "multipart/form-data": A_FORM_WITH_A_FILE,
        BINARY: A_FILE,
    },
}

DatasetSort = Literal["created_at", "-created_at", "name", "-name", "rows", "-rows", "column_count", "-column_count"]


class Destination(BaseModel):
    name: Name | None = Field(default=None, description="A name to refer to it by. It means the newest upload.")
    append_to: Annotated[str, Field(max_length=200)] | None = optional(
        "A dataset's id or name. The new dataset has that one's rows and then the file's, read with its kinds."
    )


class UploadOptions(ReadOptions, Destination):
    """The last base's fields come first, so Swagger UI asks for the name before the rarer options."""


class DatasetIdentity(BaseModel):
    id: str
    name: str | None
    created_at: datetime


class Dataset(TableInfo, DatasetIdentity):
    """A stored table: its columns, and how its file was read."""


class DatasetSummary(DatasetIdentity):
    rows: int
    column_count: int


class DatasetList(Listing[DatasetSummary]):
    """A page of datasets."""


@router.post(
    "",
    summary="Upload a table",
    status_code=201,
    response_model=Dataset,
    responses=problems(404, 413, 429),
    openapi_extra={"requestBody": _UPLOAD_BODY},
)
@RouteRules(body_limit=upload_limit)
async def upload_dataset(
    request: Request,
    services: ServicesDep,
    heavy: HeavyDep,
    options: Annotated[UploadOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> StoredJson:
    """Takes delimited text, a workbook, Parquet, Arrow, JSON, ARFF, LIBSVM, Stata or SAS, also compressed.

    An ordinary file needs no options. `read_as` in the answer shows every choice that was made, and an option
    overrides each. To pick a file in Swagger UI, set the request body's type to `multipart/form-data`.
    """
    store, settings = services.store, services.settings
    async with room_for_upload(store.home) as file, heavy.head_start(stop=file.abandon) as head_start:

        def reading_options() -> UploadOptions:
            return with_declared_charset(options, request, file.path)

        def read_early() -> None:
            # Rows are appended to the dataset that has the name once they have all come.
            if options.append_to is None:
                head_start.begin(partial(read_arriving, file, reading_options(), settings))

        await receive(request, file, on_first_batch=read_early)
        name, base = options.name, options.append_to
        dataset = await heavy.run(
            lambda: ingest(
                store, settings, file.path, reading_options(), name, idempotency_key, base, head_start.result
            )
        )
    return StoredJson(dataset.document(), 201, {"Location": f"/datasets/{dataset.id}"})


@router.get("", summary="List datasets")
def list_datasets(
    services: ServicesDep,
    paging: PagingDep,
    name: NameFilter = None,
    search: Annotated[ShortText | None, Query(description="Text in the name or the id, in any case.")] = None,
    sort: Annotated[DatasetSort, Query(description=SORT)] = "-created_at",
) -> DatasetList:
    """Every upload, newest first, without its columns."""
    page = services.store.datasets.page(paging.limit, paging.cursor, name, search, sort)
    return DatasetList.model_validate(vars(page))


@router.get("/{ref}", summary="Get a dataset", response_model=Dataset, responses=problems(404))
def get_dataset(services: ServicesDep, ref: DatasetRef) -> StoredJson:
    """What the upload answered: each column's kind, missing values and range or levels, and how the file was read."""
    return StoredJson(services.store.datasets.get(ref).document())


@router.delete("/{ref}", summary="Delete a dataset", status_code=204, responses=problems(404, 409))
def delete_dataset(
    services: ServicesDep, ref: Annotated[str, Path(description="An id, or a name that only one dataset has.")]
) -> None:
    """Its models still predict and give their default evaluation; what needs its rows is then a 409."""
    store = services.store
    outlive_dataset(store, store.datasets.get(ref).id, services.settings.threads)
    store.datasets.delete(ref)
