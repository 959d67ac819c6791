"""Under /datasets/{ref}: its rows, summary and correlations."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from fastapi import APIRouter, Query, Request
from starlette.responses import StreamingResponse

from betahat.api.negotiation import CSV, JSON, named, preferred
from betahat.api.parameters import DatasetRef, StoredJson
from betahat.api.problems import problems
from betahat.api.services import HeavyDep, ServicesDep
from betahat.tables.correlations import correlate
from betahat.tables.schema import Correlations, Summary
from betahat.tables.stored import slice_rows
from betahat.tables.summary import summarise
from betahat.tables.write import csv_chunks, records

router = APIRouter(prefix="/datasets/{ref}", tags=["Datasets"], responses=problems(404))

MOST_ROWS = 10**12
# Encoding holds the interpreter, so a long answer is made in small pieces.
PIECE_CELLS = 20_000


@router.get(
    "/rows",
    summary="Read rows",
    response_model=list[dict[str, Any]],
    responses={200: {"content": {CSV: {"schema": {"type": "string"}}}}},
)
def get_rows(
    request: Request,
    services: ServicesDep,
    heavy: HeavyDep,
    ref: DatasetRef,
    offset: Annotated[int, Query(ge=0, le=MOST_ROWS, description="The first row, counted from 0.")] = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_ROWS, description="The most rows to give.")] = 100,
) -> StreamingResponse:
    """The rows as they were stored: an array of JSON records, or CSV with `Accept: text/csv`."""
    table = services.store.datasets.get(ref).table()
    batches = slice_rows(table, offset, limit)
    if preferred(request.headers.get("accept", ""), (JSON, CSV)) == CSV:
        return heavy.stream(csv_chunks(batches, table.schema), CSV, named(f"{ref}.csv", "inline"))
    return heavy.stream(_json_array(batches), JSON)


def _json_array(batches: list[pa.RecordBatch]) -> Iterator[bytes]:
    yield b"["
    separator = b""
    for batch in batches:
        # A piece costs something for each column too, so even a very wide one has several rows.
        rows = max(16, PIECE_CELLS // batch.num_columns)
        for start in range(0, len(batch), rows):
            yield separator + msgspec.json.encode(records(batch.slice(start, rows)))[1:-1]
            separator = b","
    yield b"]"


@router.get("/summary", summary="Summarise the columns", response_model=Summary, responses=problems(429))
async def get_summary(services: ServicesDep, heavy: HeavyDep, ref: DatasetRef) -> StoredJson:
    """Each column as the dataset describes it, with exact quartiles, skew and a count of outliers."""

    def work() -> str:
        dataset = services.store.datasets.get(ref)
        return summarise(dataset.table(), dataset.info).model_dump_json(by_alias=True)

    return StoredJson(await heavy.run(work))


@router.get("/correlations", summary="Correlate the columns", response_model=Correlations, responses=problems(429))
async def get_correlations(
    services: ServicesDep,
    heavy: HeavyDep,
    ref: DatasetRef,
    columns: Annotated[
        list[str] | None,
        Query(description="A column of the matrix. Repeatable; by default the numeric ones."),
    ] = None,
    target: Annotated[str | None, Query(description="Also rank the columns by their relation to this one.")] = None,
) -> StoredJson:
    """Pearson's r between columns, the nearly redundant pairs, and each column's relation to a target."""

    def work() -> str:
        dataset = services.store.datasets.get(ref)
        return correlate(dataset.table(), dataset.info, columns, target).model_dump_json(by_alias=True)

    return StoredJson(await heavy.run(work))
