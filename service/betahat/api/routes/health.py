"""Probes and metrics."""

import asyncio
from contextlib import suppress
from typing import Literal

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.core import Metric
from pydantic import BaseModel, Field
from starlette.responses import PlainTextResponse, Response

from betahat.api.drift_metrics import drift_metrics
from betahat.api.middleware.rules import RouteRules
from betahat.api.problems import problems
from betahat.api.services import ServicesDep
from betahat.errors import Unavailable
from betahat.store import Store
from betahat.workflows.drift import recent_drift

router = APIRouter(tags=["Operations"], responses=problems(403))


class Health(BaseModel):
    status: Literal["ok"]


class Readiness(BaseModel):
    status: Literal["ok", "degraded"]
    faults: list[str] = Field(description="If degraded, the error codes of what is out of order.")


@router.get("/health/live", summary="Is the process alive?")
@RouteRules(is_quiet=True)
async def check_liveness() -> Health:
    """Answers whenever the server does, whatever the state of its storage. Needs no key."""
    return Health(status="ok")


@router.get("/health/ready", summary="Can it take work?", responses=problems(503))
@RouteRules(is_quiet=True)
async def check_readiness(services: ServicesDep) -> Readiness:
    """Reads from the database and writes a file under the home. Needs no key.

    With the database down or the disk full, predictions go on, so the answer is a 200 that says `degraded`.
    """
    faults = await asyncio.to_thread(services.store.passing_faults)
    return Readiness(status="degraded" if faults else "ok", faults=[fault.code for fault in faults])


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse, responses=problems(401))
@RouteRules(is_quiet=True)
async def get_metrics(services: ServicesDep) -> Response:
    """Requests, latency and rows predicted, summed over this server's workers, the queue's length, and drift."""
    jobs, drift = await asyncio.to_thread(_jobs_and_drift, services.store)
    return Response(await services.meter.exposition(jobs, drift), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _jobs_and_drift(store: Store) -> tuple[dict[str, int], list[Metric]]:
    """Nothing during an outage, which is when the other metrics matter most."""
    if store.watch.database_answers():
        with suppress(Unavailable):
            return store.jobs.unfinished(), drift_metrics(recent_drift(store))
    return {}, []
