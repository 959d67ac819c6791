"""Bundles: export a model from one server, and import it into another."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from betahat.api.middleware.limits import bundle_limit
from betahat.api.middleware.rules import RouteRules
from betahat.api.negotiation import BINARY, named
from betahat.api.openapi import A_FILE, A_FORM_WITH_A_FILE, answered_as
from betahat.api.parameters import CallerKey, ModelRef, StoredJson
from betahat.api.problems import problems
from betahat.api.services import HeavyDep, ServicesDep
from betahat.api.uploads import received
from betahat.models.description import Model
from betahat.names import Name
from betahat.workflows import bundles

router = APIRouter(prefix="/models", tags=["Models"], responses=problems(429))

ZIP = "application/zip"

_BODY = {
    "required": True,
    "description": "The bundle: a form part named `file`, or the raw body under any other content type.",
    "content": {
        BINARY: A_FILE,
        "multipart/form-data": A_FORM_WITH_A_FILE,
    },
}


@router.get(
    "/{ref}/export/bundle",
    summary="Export a bundle",
    response_class=Response,
    responses=answered_as(ZIP) | problems(404),
)
async def export_bundle(services: ServicesDep, heavy: HeavyDep, ref: ModelRef) -> Response:
    """The model as one file for POST /models on another server. It holds no pickle and no training row."""
    bundle = await heavy.run(lambda: bundles.export_bundle(services.models, ref))
    return Response(bundle, media_type=ZIP, headers=named(f"{ref}.zip"))


@router.post(
    "",
    summary="Import a bundle",
    status_code=201,
    response_model=Model,
    responses=problems(413),
    openapi_extra={"requestBody": _BODY},
)
@RouteRules(body_limit=bundle_limit)
async def import_bundle(
    request: Request,
    services: ServicesDep,
    heavy: HeavyDep,
    key: CallerKey,
    name: Annotated[Name, Query(description="The model becomes this name's next version.")],
) -> StoredJson:
    """Stores a model that another server exported. It predicts as it did there, and keeps its tags but no alias."""
    store = services.store

    async with received(request, store.home) as file:

        def run() -> StoredJson:
            model_id = bundles.import_bundle(store, services.settings, file, name, key)
            return StoredJson(store.models.document(model_id), 201, {"Location": f"/models/{model_id}"})

        return await heavy.run(run)
