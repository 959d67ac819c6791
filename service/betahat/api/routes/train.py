"""/train: validate a request, queue it as a job, and answer with the job or wait for its model."""

import asyncio
import hashlib
import json
import re
from typing import Annotated

from fastapi import APIRouter, Body, Header

from betahat.api.json_bodies import JsonRoute
from betahat.api.middleware.limits import options_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.parameters import IdempotencyKey, StoredJson
from betahat.api.problems import problems
from betahat.api.routes.examples import TRAIN
from betahat.api.routes.jobs import Job, described
from betahat.api.services import Services, ServicesDep
from betahat.jobs.waiting import announce, model_of
from betahat.models.description import Model
from betahat.store.rows import Retry
from betahat.training.requests import TrainRequest
from betahat.workflows.train import prepare

router = APIRouter(tags=["Training"], route_class=JsonRoute)


@router.post(
    "/train",
    summary="Train a model",
    status_code=201,
    response_model=Model,
    response_description="The model.",
    responses={202: {"model": Job, "description": "The queued job."}, **problems(404, 409, 413, 429)},
)
@RouteRules(body_limit=options_limit)
async def train_model(
    services: ServicesDep,
    request: Annotated[TrainRequest, Body(openapi_examples=TRAIN)],
    prefer: Annotated[str | None, Header(description="`respond-async` answers at once, with a job.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> StoredJson:
    """Only `dataset`, `target` and `algorithm` are required. A `name` used before gets its next version.

    The training goes on if the caller disconnects or the server restarts; GET /jobs shows it.
    """
    store = services.store
    job_id = await asyncio.to_thread(_submit, services, request, idempotency_key)
    if prefer and re.search(r"(?i)\brespond-async\b", prefer):
        announce(services.notifier, job_id)
        job = described(await asyncio.to_thread(store.jobs.get, job_id))
        headers = {"Location": f"/jobs/{job_id}", "Preference-Applied": "respond-async"}
        return StoredJson(job.model_dump_json(), 202, headers)
    model_id = await model_of(store, services.notifier, job_id)
    document = await asyncio.to_thread(store.models.document, model_id)
    return StoredJson(document, 201, {"Location": f"/models/{model_id}"})


def _submit(services: Services, request: TrainRequest, idempotency_key: str | None) -> str:
    store = services.store
    retry = Retry(idempotency_key, _fingerprint(request)) if idempotency_key else None
    # A retry is not validated again, since its dataset may have been replaced or deleted meanwhile.
    if retry and (earlier := store.jobs.first_try(retry)):
        return earlier
    return store.jobs.submit(prepare(store, services.settings, request), retry)


def _fingerprint(request: TrainRequest) -> str:
    return hashlib.sha256(json.dumps(request.model_dump(), sort_keys=True).encode()).hexdigest()
