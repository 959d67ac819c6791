"""What one API process shares among its requests."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from betahat.api.heavy import HeavyPool, HeavyWork
from betahat.api.middleware.monitoring import Meter
from betahat.api.stopping import StopSignal
from betahat.jobs.notifier import JobNotifier
from betahat.serving.cache import ModelCache
from betahat.settings import Settings
from betahat.store import Store


@dataclass(frozen=True)
class Services:
    settings: Settings
    store: Store
    models: ModelCache
    meter: Meter
    heavy: HeavyPool
    stop_signal: StopSignal
    # None where the jobs are run by other servers.
    notifier: JobNotifier | None


# Async, because FastAPI would send a plain function through its thread pool.
async def _services(request: Request) -> Services:
    return request.app.state.services


async def _heavy_work(request: Request) -> HeavyWork:
    return HeavyWork(request.app.state.services.heavy, request.receive)


ServicesDep = Annotated[Services, Depends(_services)]
HeavyDep = Annotated[HeavyWork, Depends(_heavy_work)]
