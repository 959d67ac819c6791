"""/train: validate a request, queue it as a job, and answer with the job or wait for its model."""

import asyncio
import hashlib
import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Body, Header
from pydantic import Discriminator, Tag, ValidationError
from starlette.responses import Response

from betahat.api.json_bodies import JsonRoute
from betahat.api.middleware.limits import options_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.model_answers import AS_TEXT, WantsText, model_answer
from betahat.api.parameters import CallerKey, IdempotencyKey, StoredJson
from betahat.api.problems import problems
from betahat.api.routes.examples import TRAIN
from betahat.api.routes.jobs import Job, described
from betahat.api.services import Services, ServicesDep
from betahat.api.validation import invalid_fields
from betahat.fail_fast import fail_fast
from betahat.jobs.waiting import announce, model_of
from betahat.models.description import Model
from betahat.store.rows import Retry
from betahat.training.options import TrainOptions
from betahat.training.requests import TrainRequest
from betahat.workflows.like import Likeness, TrainLike, request_like
from betahat.workflows.train import prepare

router = APIRouter(tags=["Training"], route_class=JsonRoute)


def _form_of(body: Any) -> str:
    names_a_model = isinstance(body, Likeness) or (isinstance(body, dict) and "like" in body)
    return "TrainLike" if names_a_model else "TrainRequest"


TrainBody = Annotated[
    Annotated[TrainRequest, Tag("TrainRequest")] | Annotated[TrainLike, Tag("TrainLike")], Discriminator(_form_of)
]
_validate_request = fail_fast(TrainRequest)


@router.post(
    "/train",
    summary="Train a model",
    status_code=201,
    response_model=Model,
    response_description="The model.",
    responses={201: AS_TEXT, 202: {"model": Job, "description": "The queued job."}, **problems(404, 409, 413, 429)},
)
@RouteRules(body_limit=options_limit)
async def train_model(
    services: ServicesDep,
    key: CallerKey,
    wants_text: WantsText,
    request: Annotated[TrainBody, Body(openapi_examples=TRAIN)],
    prefer: Annotated[str | None, Header(description="`respond-async` answers at once, with a job.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Give a `dataset` and what to predict from it, or `like` to repeat a stored model's request.

    A `name` used before gets its next version. `Accept: text/plain` gives a summary to read in a terminal.

    The training goes on if the caller disconnects or the server restarts; GET /jobs shows it.
    """
    store = services.store
    job_id = await asyncio.to_thread(_submit, services, request, idempotency_key, key)
    if prefer and re.search(r"(?i)\brespond-async\b", prefer):
        announce(services.notifier, job_id)
        job = described(await asyncio.to_thread(store.jobs.get, job_id))
        headers = {"Location": f"/jobs/{job_id}", "Preference-Applied": "respond-async"}
        return StoredJson(job.model_dump_json(), 202, headers)
    model_id = await model_of(store, services.notifier, job_id)
    document = await asyncio.to_thread(store.models.document, model_id)
    return await asyncio.to_thread(model_answer, document, wants_text, 201, {"Location": f"/models/{model_id}"})


def _submit(services: Services, request: TrainOptions | Likeness, idempotency_key: str | None, key: str | None) -> str:
    store = services.store
    retry = Retry(idempotency_key, _fingerprint(request)) if idempotency_key else None
    # A retry is not validated again, since its dataset may have been replaced or deleted meanwhile.
    if retry and (earlier := store.jobs.first_try(retry)):
        return earlier
    options = _in_full(services, request) if isinstance(request, Likeness) else request
    return store.jobs.submit(prepare(store, services.settings, options, key), retry)


def _in_full(services: Services, request: Likeness) -> TrainOptions:
    fields = request_like(services.store, services.settings, request)
    try:
        return _validate_request(fields)
    except ValidationError as error:
        raise invalid_fields(error, TrainRequest, fields) from None


def _fingerprint(request: TrainOptions | Likeness) -> str:
    # Only what the caller gave, so that a retry still matches after a release that adds options.
    fields = request.model_dump(exclude_unset=True)
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
