"""A model name's page: its versions, aliases, history and drift."""

from collections import Counter
from typing import Any, NamedTuple

from fastapi import APIRouter, Request
from starlette.responses import HTMLResponse

from betahat.api.pages.workbench.headlines import figures_of
from betahat.api.pages.workbench.lists import PAGE_ROWS, Cursor, model_page
from betahat.api.pages.workbench.rendering import workbench_page
from betahat.api.routes.aliases import ModelName
from betahat.api.services import ServicesDep
from betahat.store import Store
from betahat.store.model_search import ModelFilter

router = APIRouter()

# Beside the headline, the versions are compared by those of these that any of them has.
FURTHER_METRICS = ("rmse", "mae", "accuracy", "log_loss")
OFFERED_DATASETS = 100


class Served(NamedTuple):
    alias: str
    version: int
    # Where the alias pointed before, if that version still exists.
    previous: int | None


@router.get("/workbench/names/{name}")
def name_page(
    request: Request, services: ServicesDep, name: ModelName, versions: Cursor = None, history: Cursor = None
) -> HTMLResponse:
    store = services.store
    events = store.history.page(name, PAGE_ROWS, history)
    listed = model_page(store, PAGE_ROWS, versions, ModelFilter(name=name))
    figures = {model["id"]: figures_of(store, model) for model in listed.items}
    numbers = store.models.versions(name)
    return workbench_page(
        "name.html",
        request,
        name=name,
        numbers=numbers,
        versions=listed,
        figures=figures,
        metrics=_further_metrics(listed.items, figures),
        served=_served(store, name, numbers),
        events=events,
        cursors={"versions": versions, "history": history},
        datasets=_offered_datasets(store),
    )


def _further_metrics(models: list[dict[str, Any]], figures: dict[str, dict[str, Any]]) -> list[str]:
    headlines = {model["headline"]["metric"] for model in models}
    measured = {metric for own in figures.values() for metric in own}
    return [metric for metric in FURTHER_METRICS if metric in measured and headlines != {metric}]


def _served(store: Store, name: str, numbers: list[int]) -> list[Served]:
    served = []
    for alias, version in store.models.aliases_of(name).items():
        previous = store.history.last_left(name, alias)
        served.append(Served(alias, version, previous if previous in numbers else None))
    return served


def _offered_datasets(store: Store) -> list[tuple[str, str]]:
    """The id and a label of each of the newest datasets. Uploads of one name are told apart by their ids."""
    newest = store.datasets.page(OFFERED_DATASETS).items
    uses = Counter(dataset["name"] for dataset in newest)
    return [
        (own["id"], own["name"] if own["name"] and uses[own["name"]] == 1 else f"{own['name'] or ''} {own['id']}")
        for own in newest
    ]
