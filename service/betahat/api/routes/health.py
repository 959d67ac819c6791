"""Probes and metrics."""

import asyncio
from typing import Literal

from fastapi import APIRouter
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel
from starlette.responses import PlainTextResponse, Response

from betahat.api.problems import problems
from betahat.api.services import ServicesDep
from betahat.errors import Unavailable

router = APIRouter(tags=["Operations"], responses=problems(403))


class Health(BaseModel):
    status: Literal["ok"]


@router.get("/health/live", summary="Is the process alive?")
async def check_liveness() -> Health:
    """Answers whenever the server does, whatever the state of its storage. Needs no key."""
    return Health(status="ok")


@router.get("/health/ready", summary="Can it take work?", responses=problems(503))
def check_readiness(services: ServicesDep) -> Health:
    """Reads from the database and writes a file under the home. Needs no key."""
    services.store.check()
    return Health(status="ok")


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse, responses=problems(401))
async def get_metrics(services: ServicesDep) -> Response:
    """Requests, latency and rows predicted, summed over this server's workers, and the queue's length."""
    try:
        jobs = await asyncio.to_thread(services.store.jobs.unfinished)
    except Unavailable:
        # An outage is when the other metrics matter most.
        jobs = {}
    return Response(await services.meter.exposition(jobs), media_type=CONTENT_TYPE_PLAIN_0_0_4)
