"""Assembles the routes and the middleware into one ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from betahat.api.heavy import HeavyPool
from betahat.api.middleware.monitoring import Meter
from betahat.api.middleware.requests import RequestMiddleware
from betahat.api.openapi import amend_document
from betahat.api.pages import reports, sign_in
from betahat.api.pages.swagger import add_swagger
from betahat.api.pages.workbench import add_workbench
from betahat.api.pages.workbench.failures import show_failure
from betahat.api.problems import problems
from betahat.api.routes import (
    aliases,
    bundles,
    charts,
    dataset_details,
    datasets,
    drift,
    evaluate,
    health,
    jobs,
    mlflow,
    model_details,
    models,
    open_inference,
    predict,
    train,
)
from betahat.api.services import Services
from betahat.api.stopping import StopSignal
from betahat.api.validation import refuse_unknown_query
from betahat.jobs.notifier import JobNotifier
from betahat.serving.cache import ModelCache
from betahat.settings import Settings
from betahat.store import Store

# In the order of the work, which is the order that Swagger UI shows.
ROUTERS = [
    datasets.router,
    dataset_details.router,
    train.router,
    evaluate.router,
    predict.router,
    models.router,
    aliases.router,
    model_details.router,
    bundles.router,
    # Before the other charts, whose path would match its own.
    drift.router,
    charts.router,
    reports.router,
    jobs.router,
]

DESCRIPTION = """From a table to a trained, evaluated and served linear model.

Upload a table to **/datasets**, or use a sample: `sonar`, `abalone`, `wine`, `penguins`, `flights`.
Then **/train**, **/evaluate** and **/predict**. Errors are RFC 9457 problem documents with a stable `code`.
"""


def create_app(settings: Settings, notifier: JobNotifier | None, metrics_folder: Path | None) -> ASGIApp:
    store = Store(settings)
    cache, meter = ModelCache(store, settings), Meter(metrics_folder)
    services = Services(settings, store, cache, meter, HeavyPool(settings), StopSignal(settings), notifier)
    app = RequestMiddleware(_routes(services), services)
    if not settings.cors_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=settings.cors_origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["*"],
    )


def _routes(services: Services) -> FastAPI:
    app = FastAPI(
        title="betahat",
        version=version("betahat"),
        description=DESCRIPTION,
        servers=[{"url": services.settings.root_path}] if services.settings.root_path else None,
        responses=problems(400),
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={
            HTTPException: _leave_to_middleware,
            RequestValidationError: _leave_to_middleware,
            # Starlette sends this handler's answer and then raises the error again, so the middleware still logs it.
            Exception: _leave_to_middleware if services.settings.role == "worker" else show_failure,
        },
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.services = services
    if services.settings.role != "worker":
        add_swagger(app)
        for router in ROUTERS:
            app.include_router(
                router, dependencies=[Depends(refuse_unknown_query)], responses=problems(401, 403, 422, 503)
            )
        # Their errors have each protocol's own form.
        for router in (mlflow.router, open_inference.router):
            app.include_router(router)
        add_workbench(app)
        if services.settings.has_keys:
            app.include_router(sign_in.router)
    app.include_router(health.router)
    amend_document(app, has_keys=bool(services.settings.api_keys))
    return app


async def _leave_to_middleware(request: Request, error: Exception) -> NoReturn:
    raise error


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    services: Services = app.state.services
    # The default has few threads, and a few large requests would keep every small one waiting for a turn.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(40))
    services.stop_signal.watch()
    sharing = asyncio.create_task(services.meter.keep_sharing())
    saving = asyncio.create_task(services.models.traffic.keep_saving())
    yield
    sharing.cancel()
    saving.cancel()
    await asyncio.to_thread(services.models.traffic.save)
    services.store.database.disconnect()
