"""A dataset's page: its first rows, its columns, and the form that trains on it."""

from typing import Any, get_args

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse

from betahat.annotations import models_in
from betahat.api.pages.workbench.lists import HOME_ROWS, model_page
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.pages.workbench.window import Start, Window
from betahat.api.parameters import DatasetRef
from betahat.api.services import ServicesDep
from betahat.families import FamilyName
from betahat.store.datasets import StoredDataset
from betahat.store.model_search import ModelFilter
from betahat.tables.stored import Kind, slice_rows
from betahat.tables.write import records
from betahat.training.requests import TrainRequest

router = APIRouter()

FIRST_ROWS = 8

# Each algorithm's type of options, which says what fields it takes.
_ALGORITHMS = {
    get_args(options.model_fields["algorithm"].annotation)[0]: options for options in models_in(TrainRequest)
}


@router.get("/workbench/datasets/{ref}")
def dataset_page(request: Request, services: ServicesDep, ref: DatasetRef, start: Start = 0) -> HTMLResponse:
    dataset = services.store.datasets.get(ref)
    columns = Window(dataset.info.columns, start)
    return workbench_page(
        "dataset.html",
        request,
        dataset=dataset,
        info=dataset.info,
        columns=columns,
        rows=_first_rows(dataset, [column.name for column in columns.shown]),
        models=model_page(services.store, HOME_ROWS, None, ModelFilter(dataset=dataset.id)),
        kinds=get_args(Kind),
        families=get_args(FamilyName),
        algorithms={name: list(options.model_fields) for name, options in _ALGORITHMS.items()},
    )


def _first_rows(dataset: StoredDataset, names: list[str]) -> list[dict[str, Any]]:
    batches = slice_rows(dataset.table(), 0, FIRST_ROWS) if names else []
    return [row for batch in batches for row in records(batch.select(names))]
